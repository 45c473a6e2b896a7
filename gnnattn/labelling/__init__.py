"""Label records, their sources, and datasets of them."""
