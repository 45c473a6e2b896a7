"""Solving a user's problems: with a model or without, under limits, and saying why a search failed."""
