"""Variables, factors, evidence and errors; generated example models."""
