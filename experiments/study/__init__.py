"""Comparing models: sweeps of variants by domains by seeds, and reports of their results."""
