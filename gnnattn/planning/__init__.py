"""PDDL, tasks, state spaces, search, plans and generators. Nothing here imports JAX."""
