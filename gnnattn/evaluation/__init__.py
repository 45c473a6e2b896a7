"""A model as a heuristic or policy: solving, coverage and diagnostics."""
