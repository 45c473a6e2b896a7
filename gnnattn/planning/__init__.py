"""Tasks, successors, symmetry, state spaces and plans."""
