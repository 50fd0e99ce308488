"""Markov chains over all undirected graphs, where an incomplete prime has no closed-form score."""
