"""`DOMAIN OUTPUT [COORDINATOR PROCESS]` saves the raw gradient of four unevenly filled shards on JAX's devices."""

import pathlib
import sys

import jax
import numpy as np

import gnnattn
from gnnattn import pddl
from gnnattn.data import drawing
from gnnattn.data.examples import make_examples
from gnnattn.data.layout import Layout
from gnnattn.experiments import cluster
from gnnattn.teaching import sources
from gnnattn.training import devices, objective
from gnnattn.training.step import Learner

FILLS = (slice(0, 5), slice(5, 6), slice(6, 6), slice(6, 8))


def gradient(domain_file, fills=FILLS):
    """The gradient on the same eight examples however `fills` divides them, and how many devices held the shards."""
    domain = pddl.read_domain(domain_file)
    problem = pddl.read_problem(pddl.find_problems(pathlib.Path(domain_file).parent)[0], domain)
    labels = sources.label_problem(domain, problem, sources.LabelOptions()).labels
    config, signature = gnnattn.preset("attention", width=8, rounds=2), gnnattn.Signature.from_domain(domain)
    learner = Learner(config, signature, objective.parse("auto", config))
    examples = make_examples(config.encoding(signature), labels, successors=True, dead_ends=False)
    layout, chosen = Layout.holding(examples.encoding, 8 * examples.demands.max(axis=0)), np.arange(1, 17, 2)
    placement = devices.Placement(len(fills))
    drawn = [drawing.on_host(examples, chosen[fills[shard]], layout) for shard in placement.local_shards]
    batch, targets = placement.split(jax.tree.map(lambda *arrays: np.stack(arrays), *drawn))
    weights = placement.replicate(learner.start(gnnattn.Model.initial(config, signature).params).weights)
    found, _ = jax.jit(jax.grad(learner.loss, has_aux=True))(weights, batch, targets, np.uint32(1))
    return devices.to_host(found), len(found.sharding.device_set)


if __name__ == "__main__":
    jax.config.update("jax_disable_most_optimizations", True)  # Compiling takes far longer than running.
    if sys.argv[3:]:
        cluster.join(sys.argv[3], 2, int(sys.argv[4]))
    found, count = gradient(sys.argv[1])
    np.save(sys.argv[2], found)
    print(f"{count} devices")
