"""Scaling experiments, measured and predicted."""
