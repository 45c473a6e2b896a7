"""The states that speed is measured on, and our side's work on them, through the code that `train` and `plan` use."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from gnnattn import generators, pddl
from gnnattn.data import labels
from gnnattn.data import layout as layout_lib
from gnnattn.data.encoder import Encoder
from gnnattn.data.examples import Examples, make_examples
from gnnattn.data.graphs import OBJECTS
from gnnattn.data.layout import Layout
from gnnattn.data.signature import Signature
from gnnattn.experiments.benchmarking.stepping import Stepper
from gnnattn.inference.predictor import Predictor
from gnnattn.models import presets
from gnnattn.models.model import Model
from gnnattn.planning import rows as rows_lib
from gnnattn.planning import space
from gnnattn.planning.task import Task
from gnnattn.training.sampling import Population, Sampler
from gnnattn.training.settings import Settings

WIDTH = 32
ROUNDS = 30
BLOCKS = 7
STATES = 1024
LEARNING_RATE = 1e-4


def untyped(text: str) -> str:
    return text.replace(" - block", "").replace("(:types block)", "").replace(" :typing", "")


def _drop_nullary(atoms: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    keep = atoms[:, 1] >= 0
    return atoms[keep], np.diff(np.append(0, keep.cumsum())[rows_lib.offsets(counts)])


class _TaskWithoutNullaryAtoms(Task):
    """The peer ignores nullary atoms, so neither side sees them."""

    def atoms(self, state: int) -> np.ndarray:
        atoms = super().atoms_of([state])[0]
        return atoms[atoms[:, 1] >= 0]

    def atoms_of(self, states: rows_lib.Numbers) -> tuple[np.ndarray, np.ndarray]:
        return _drop_nullary(*super().atoms_of(states))


class Workload:
    """States of one untyped 7-block problem, spread evenly over their distances to the goal."""

    def __init__(self) -> None:
        self.domain_text = untyped(generators.domain_text("blocks"))
        self.problem_text = untyped(generators.problem_text("blocks", BLOCKS, 0))
        domain = pddl.parse_domain(self.domain_text, "blocks")
        problem = pddl.parse_problem(self.problem_text, domain, "blocks")
        self.task = task = _TaskWithoutNullaryAtoms(domain, problem)
        self._space = space.expand(task, max_states=10**6)
        distances = self._space.distances(task.instance.goal, task.instance.negative_goal)
        found = labels.from_space(self._space, task.instance, distances, STATES, np.random.default_rng(0))
        atoms, counts = _drop_nullary(found.atoms, found.atom_counts)
        self.labels = dataclasses.replace(found, atoms=atoms, atom_counts=counts)
        self._positions = labels.spread(distances, STATES, np.random.default_rng(0))
        self.states: list[int] = self._space.states[self._positions].tolist()
        # The peer gives every object an atom of the type `object`, so we do too.
        self.signature = dataclasses.replace(Signature.from_domain(domain, [problem]), types=("object",))

    def model(self, preset: str) -> Model:
        return Model.initial(presets.preset(preset, width=WIDTH, rounds=ROUNDS), self.signature)

    def paths(self) -> list[list[pddl.Atom]]:
        """For each state, actions that lead to it from the initial state."""
        task = self.task
        start = self._space.position[self.task.initial_state]
        lists = self._space.parents
        backward = sparse.csr_matrix((self._space.costs, lists.indices, lists.indptr), (len(self._space.states),) * 2)
        parents = sparse.csgraph.breadth_first_order(backward.T, start)[1]
        paths = []
        for position in self._positions:
            steps = []
            while position != start:
                before, after = self._space.states[[parents[position], position]].tolist()
                steps.append(next(task.step(a) for a in task.actions(before) if task.successor(before, a) == after))
                position = parents[position]
            paths.append(steps[::-1])
        return paths

    def drawn(self, call: int, size: int) -> list[int]:
        """Which of the states an inference call evaluates."""
        return np.random.default_rng(call).choice(STATES, size, replace=size > STATES).tolist()

    def _batches(self, size: int) -> Iterator[list[int]]:
        return itertools.cycle([[self.states[i] for i in self.drawn(call, size)] for call in range(64)])

    def operations(self, model: Model) -> float:
        """Those of the matrix products of an average state's rounds, with MLP messages and an MLP update."""
        sizes = Encoder(model.encoding, self.task.instance)(*self.task.atoms_of(self.states)).sizes.mean(axis=0)
        atoms = sizes[model.encoding.atom_columns] @ [2 * relation.arity**2 for relation in model.encoding.senders]
        return float(2 * ROUNDS * WIDTH**2 * (atoms + 6 * sizes[OBJECTS]))

    def inference(self, model: Model, size: int, backend: str = "auto") -> Callable[[], np.ndarray]:
        """A function that evaluates the next `size` states, from the planner's own form to numbers on the host."""
        guide = Predictor(model, backend=backend).guide(self.task)
        batches = self._batches(size)
        return lambda: guide.values(next(batches))

    def examples(self, model: Model) -> Examples:
        return make_examples(model.encoding, [self.labels], successors=False, dead_ends=False)

    def training_states(self, size: int, steps: int) -> tuple[list[np.ndarray], np.ndarray]:
        """Which of the states each of the first training steps draws, and V* of all the states."""
        examples = self.examples(self.model("rgnn_residual"))
        layout = Layout.holding(examples.encoding, layout_lib.times(examples.demands.max(axis=0), size))
        sampler = Sampler(Population.of([examples], [1.0], ROUNDS), size, 0, layout)
        return [examples.members[sampler.choose(step, 0)] for step in range(steps)], examples.values

    def stepper(self, model: Model, size: int, backend: str, steps_per_call: int | None = None) -> Stepper:
        settings = Settings(
            batch_size=size, learning_rate=LEARNING_RATE, backend=backend, steps_per_call=steps_per_call
        )
        return Stepper(model, self.examples(model), (("regression", 1.0),), settings)

    def training(self, model: Model, size: int, backend: str = "auto") -> Callable[[], object]:
        """A function that encodes, samples and packs `size` states, takes an optimiser step and waits for it.

        `train` encodes each state once, beforehand. The peer does so at every step, and so this pays for it too.
        """
        encoder = Encoder(model.encoding, self.task.instance)
        batches = self._batches(size)
        stepper = self.stepper(model, size, backend, steps_per_call=1)

        def step() -> object:
            encoder(*self.task.atoms_of(next(batches)))
            return stepper.take(stepper.draw()).block_until_ready()

        return step
