"""Tasks and their semantics: states, successors, symmetry and state spaces."""
