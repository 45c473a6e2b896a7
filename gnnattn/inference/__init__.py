"""A model as a heuristic or a policy: predicting, solving and coverage."""
