"""What a model has learned and what it cannot: explanations, attention maps and the 1-WL floor."""
