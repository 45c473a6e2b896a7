"""Shrinking and growing a problem, in the shape that it has."""
