"""Checking, shortening and reordering plans."""
