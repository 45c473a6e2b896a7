"""Running a model on states, as a heuristic or a policy."""
