"""The calibrator and its queries."""
