"""Markov chains for data that is not seen whole: ranks in place of values, and missing cells."""
