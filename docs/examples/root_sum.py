import jax
import jax.numpy as jnp

import gnnattn


@gnnattn.register("aggregation")
def root_sum(param, messages, receivers, embeddings):
    """g(o) = Σ m / √degree(o): between the sum and the mean."""
    total = jax.ops.segment_sum(messages, receivers, len(embeddings))
    degree = jnp.bincount(receivers, length=len(embeddings))
    return total / jnp.sqrt(jnp.maximum(degree, 1))[:, None]


if __name__ == "__main__":
    design = {
        "domains": {"gripper": {"family": "gripper", "train": {"sizes": [1, 2, 3]}, "test": {"sizes": [5]}}},
        "base": {"preset": "attention", "width": 8, "rounds": 2, "max_rounds": 0, "steps": 200, "seeds": [0]},
        "variants": {"max": {"aggregation": "max"}, "root_sum": {"aggregation": "root_sum"}},
    }
    for row in gnnattn.sweep(design, "sweep"):
        print(row["variant"], row["status"], "test error:", row["test_error"])
