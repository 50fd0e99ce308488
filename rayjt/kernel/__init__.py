"""Arithmetic on tables."""
