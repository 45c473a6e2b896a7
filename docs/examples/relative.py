import jax.numpy as jnp
import optax

import gnnattn


def relative(outputs, targets):
    """|V − V*| / (1 + V*): an error counts for more near the goal."""
    return jnp.abs(outputs.values - targets.values) / (1 + targets.values)


if __name__ == "__main__":
    problems = gnnattn.generate("gripper", [1, 2, 3], 1, "gripper")
    optimizer = optax.adam(optax.cosine_decay_schedule(0.01, 300))
    small = {"preset": "attention", "width": 8, "rounds": 2, "steps": 300, "validations": 1}
    losses = {relative: 1.0, "ranking": 0.5}
    model = gnnattn.train("gripper/domain.pddl", problems, loss=losses, optimizer=optimizer, **small)
    print(gnnattn.solve(model, gnnattn.load_task("gripper/domain.pddl", problems[-1])).summary())
