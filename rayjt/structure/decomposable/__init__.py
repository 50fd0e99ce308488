"""Markov chains over decomposable graphs, where every score has a closed form."""
