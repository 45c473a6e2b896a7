"""Exact questions that test each aggregation at growing in-degree."""
