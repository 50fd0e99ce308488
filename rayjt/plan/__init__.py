"""Simplification, search, costs, slicing and placement; no arithmetic."""
