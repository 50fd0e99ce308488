"""Clique hosts, the scheduler, the in-process and Ray engines, and job submission."""
