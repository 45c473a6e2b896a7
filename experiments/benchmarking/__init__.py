"""Measurements of speed and memory, and runs over whole benchmark suites."""
