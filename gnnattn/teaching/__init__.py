"""What a model learns from: derived problems, the curriculum, episodes and labels."""
