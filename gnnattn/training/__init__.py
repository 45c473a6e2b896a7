"""Sampling, the training step, the loop and checkpoints."""
