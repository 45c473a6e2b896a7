"""The searches, which see a model only as a heuristic or a policy."""
