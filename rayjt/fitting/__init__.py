"""Fitting a model's tables to cases: by counts, by EM, or for a Markov network by L-BFGS. `fit` is the way in."""
