"""All that a network could be shown of a task, and when. The host lists it, and `observation` picks from it.

Each thing is shown or not by the code of one source. A fact's code is its standing, as in `data/shown.py`; an
action's is `SHOWN` plus `ENABLED`; an object's is 1 if the last action had it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from gnnattn.data import shown
from gnnattn.data.batch import Array
from gnnattn.data.encoder import Encoder
from gnnattn.data.shown import FOCUS, LINK_FEATURES
from gnnattn.env import columns
from gnnattn.env.columns import BYTES, INTEGERS, MATRIX, Columns
from gnnattn.env.grounding import Grounding
from gnnattn.env.symmetry import Twins, make_twins
from gnnattn.env.tables import ALWAYS, NEVER, ZERO
from gnnattn.planning import numbers
from gnnattn.planning.program import Expression, Operation, Term, Test

FACT, ACTION, OBJECT = range(KINDS := 3)  # A source is `KINDS` times its number, plus its kind.
SHOWN = 1
ENABLED = 2
NO_CELL = 0
_SPARE = -1  # The relation of the first entry, which padding reads.


class Conditions(NamedTuple):
    """When each of some things is shown."""

    source: Array
    codes: Array  # Bit c is set if it is shown while its source has the code c.


class Entries(NamedTuple):
    """The possible atoms of each sending relation, and then the actions of each scored schema."""

    conditions: Conditions  # [M] never met for an atom with a number, which is shown when its cell has a value.
    arguments: Array  # [M, width]
    cell: Array  # [M]
    starts: Array  # [senders + schemas + 1]


class Maxima(NamedTuple):
    """Each number that is shown has a cell, and is the largest of the cell's candidates whose conditions are met.

    For example, the margin that an object has in a precondition is the best over the actions that have the object.
    """

    quantity: Array  # [cells] the first cell of the same quantity.
    cell: Array  # [candidates]
    register: Array  # [candidates]
    conditions: Conditions  # [candidates]


class View(NamedTuple):
    """One task's, for n objects and A actions.

    Attributes:
      objects: n.
      features: [n + 1, unary relations].
      object_cells: [n + 1, unary quantities].
      links: [A, links] the facts of each action's.
      action_registers: [A, action_width] the registers of each action's numbers.
      action_scales: [action_width] what `magnitudes.features` divides those by.
      twins: for a model with action atoms.
    """

    objects: Array
    entries: Entries
    features: Conditions
    cells: Maxima
    object_cells: Array
    links: Array
    action_registers: Array
    action_scales: Array
    twins: Twins | None


def _codes(opens: Callable[[int], object]) -> int:
    """As `Conditions.codes` has them."""
    return sum(bool(opens(code)) << code for code in shown.STANDINGS)


_IF_TRUE = _codes(shown.STATE.has)
_IF_WANTED = _codes(lambda code: code & shown.WANTED)
_IF_ENABLED = _codes(lambda code: code & ENABLED)


def make_view(encoder: Encoder, grounding: Grounding) -> View:
    """`encoder` is the host's for the same task."""
    return _Lister(encoder, grounding).view()


class _Lister:
    def __init__(self, encoder: Encoder, grounding: Grounding) -> None:
        self._encoder = encoder
        self._encoding = encoder.encoding
        self._grounding = grounding
        self._task = grounding.task
        self._objects = max(len(grounding.task.instance.objects), 1)
        self._entries = Columns(relation=INTEGERS, arguments=MATRIX, source=INTEGERS, codes=BYTES, cell=INTEGERS)
        self._candidates = Columns(cell=INTEGERS, register=INTEGERS, source=INTEGERS, codes=BYTES)
        self._cells = Columns(quantity=INTEGERS)
        self._cells.add(1, quantity=NO_CELL)
        self._entries.add(1, relation=_SPARE, arguments=[[0]], source=0, codes=0, cell=NO_CELL)

    def view(self) -> View:
        encoding = self._encoding
        self._add_atoms()
        self._add_goals()
        self._add_actions()
        if encoding.valued:
            self._add_values()
            self._add_gaps()
            self._add_margins()
        entries = self._entries.arrays()
        relations = entries["relation"]

        def by_object(name: str, first: int, count: int) -> np.ndarray:
            """[n + 1, count] a field of the entries of so many unary relations, from the `first`."""
            table = np.zeros((self._objects + 1, count), entries[name].dtype)
            own = (relations >= first) & (relations < first + count)
            table[entries["arguments"][own, 0], relations[own] - first] = entries[name][own]
            return table

        features = Conditions(
            source=by_object("source", 0, encoding.num_features),
            codes=by_object("codes", 0, encoding.num_features),
        )
        object_cells = by_object("cell", encoding.first_quantity, len(encoding.unary_quantities))
        candidates = self._candidates.arrays()
        cells = Maxima(
            quantity=self._cells["quantity"],
            cell=candidates["cell"],
            register=candidates["register"],
            conditions=_conditions(candidates),
        )
        objects = np.int32(self._objects)
        twins = make_twins(self._grounding) if encoding.action_atoms else None
        links = self._links()
        action_registers, action_scales = self._action_numbers()
        return View(
            objects=objects,
            entries=self._listed(),
            features=features,
            cells=cells,
            object_cells=object_cells,
            links=links,
            action_registers=action_registers,
            action_scales=action_scales,
            twins=twins,
        )

    def _listed(self) -> Entries:
        encoding = self._encoding
        count = len(self._encoding.relations)
        listed = [*range(encoding.num_features, encoding.num_features + len(encoding.senders))]
        listed += range(count, count + len(encoding.schemas))
        relations = self._entries["relation"]
        parts = [np.flatnonzero(relations == relation) for relation in (_SPARE, *listed)]
        entries = self._entries.arrays(np.concatenate(parts))
        starts = np.cumsum(list(map(len, parts)), dtype=np.int32)
        return Entries(
            conditions=_conditions(entries),
            arguments=entries["arguments"].clip(min=0),
            cell=entries["cell"],
            starts=starts,
        )

    def _show(self, relation: int | None, arguments: np.ndarray, **fields: np.ndarray | int) -> None:
        """Lists atoms, if the network has their relation. A nullary one stands on every object."""
        if relation is None or not len(arguments):
            return
        if relation < len(self._encoding.relations) and (arguments[:, :1] < 0).all():
            fields = {name: np.repeat(x, self._objects) if np.ndim(x) else x for name, x in fields.items()}
            arguments = np.tile(np.arange(self._objects), len(arguments))[:, None]
        self._entries.add(len(arguments), relation=relation, arguments=arguments, **{"cell": NO_CELL} | fields)

    def _show_facts(self, kind: shown.Kind, chosen: np.ndarray) -> None:
        facts = self._grounding.facts
        codes = _codes(kind.has)
        for predicate, name in enumerate(self._task.predicates):
            own = chosen & (facts.atoms[:, 0] == predicate)
            relation = self._encoding.index.get(kind.relation(name))
            self._show(relation, facts.atoms[own, 1:], source=KINDS * facts.of_atoms[own] + FACT, codes=codes)

    def _add_atoms(self) -> None:
        shared = self._encoder.shared
        task = self._task
        always_true = tuple(kind.relation("") for kind in (shown.TYPE, shown.CONSTANT, shown.STATE))
        for relation, (name, _) in enumerate(self._encoding.relations):
            if name.startswith(always_true):
                self._show(relation, shared[shared[:, 0] == relation, 1:], source=KINDS * ALWAYS, codes=_IF_TRUE)
        changing = [p for p, name in enumerate(task.predicates) if name in task.changing]
        self._show_facts(shown.STATE, np.isin(self._grounding.facts.atoms[:, 0], changing))
        objects = np.arange(self._objects)
        self._show(self._encoding.index.get(FOCUS), objects[:, None], source=KINDS * objects + OBJECT, codes=_IF_TRUE)

    def _add_goals(self) -> None:
        facts = self._grounding.facts
        instance = self._task.instance
        may_be_wanted = np.isin(facts.of_atoms, facts.find(instance.goal)) | self._grounding.hindsight
        may_be_unwanted = np.isin(facts.of_atoms, facts.find(instance.negative_goal))
        for kind in self._encoding.goal_kinds:
            self._show_facts(kind, may_be_wanted if kind.needs & shown.WANTED else may_be_unwanted)

    def _add_actions(self) -> None:
        encoding = self._encoding
        for i, (action, (actions, arguments)) in enumerate(zip(encoding.signature.actions, self._grounding.schemas)):
            scored = len(encoding.relations) + i if encoding.score_actions else None
            for relation in (encoding.index.get(shown.ACTION.relation(action.name)), scored):
                self._show(relation, arguments, source=KINDS * actions + ACTION, codes=_IF_TRUE)

    def _links(self) -> np.ndarray:
        encoding = self._encoding
        grounding = self._grounding
        links = np.full((len(grounding.actions), encoding.link_width // LINK_FEATURES), NEVER, np.int32)
        for action, (actions, arguments) in zip(encoding.signature.actions, grounding.schemas):
            for i, (predicate, positions) in enumerate(action.links[: links.shape[1]]):
                atoms = columns.ground(self._task.predicates.index(predicate), positions, arguments)
                links[actions, i] = grounding.facts.find(atoms)
        return links

    def _action_numbers(self) -> tuple[np.ndarray, np.ndarray]:
        encoding = self._encoding
        grounding = self._grounding
        first = int(self._encoding.sees_costs)
        table = np.full((len(grounding.actions), encoding.action_width), ZERO, np.int32)
        scales = np.full(encoding.action_width, np.inf, np.float32)
        if encoding.sees_costs:
            table[:, 0] = grounding.shown_costs()
            scales[0] = self._encoder.numbers.cost_scale
        for schema, (actions, arguments) in zip(grounding.program.schemas, grounding.schemas):
            for column, test in zip(range(first, encoding.action_width), schema.comparisons):
                table[actions, column] = grounding.registers.margins(test, arguments)
        return table, scales

    def _add_values(self) -> None:
        registers = self._grounding.registers
        static = self._task.instance.numbers
        self._add_candidates(static.rows, registers.constants(static.values), KINDS * ALWAYS, _IF_TRUE)
        self._add_candidates(registers.terms, registers.of_terms, KINDS * ALWAYS, _IF_TRUE)

    def _add_gaps(self) -> None:
        """Those of the numeric goals, in both directions."""
        registers = self._grounding.registers
        goal = self._task.numbers.goal_view
        facts, differences = self._grounding.numeric_goal
        gaps = np.column_stack([differences, registers.negated(differences)]).ravel()
        rows = goal.rows.repeat(np.diff(goal.starts, append=len(goal.sources)), axis=0)
        self._add_candidates(rows, gaps[goal.sources], KINDS * facts[goal.sources // 2] + FACT, _IF_WANTED)

    def _add_margins(self) -> None:
        """Those of the numeric preconditions. They are the last quantities, one for each parameter that one names."""
        registers = self._grounding.registers
        quantity = len(self._encoding.signature.quantities) - len(numbers.margins(self._task.domain))
        for schema, (actions, arguments) in zip(self._grounding.program.schemas, self._grounding.schemas):
            for test in schema.comparisons:
                margins = registers.margins(test, arguments)
                for terms in [[parameter] for parameter in dict.fromkeys(_parameters(test))] or [[]]:
                    rows = columns.ground(quantity, terms, arguments)
                    self._add_candidates(rows, margins, KINDS * actions + ACTION, _IF_ENABLED)
                    quantity += 1

    def _add_candidates(self, rows: np.ndarray, registers: np.ndarray, sources: np.ndarray | int, codes: int) -> None:
        """Lists candidates of valued atoms. All those of one atom come in one call."""
        sources = np.broadcast_to(sources, len(rows))
        for quantity, relation in enumerate(self._encoder.numbers.relations):
            own = rows[:, 0] == quantity
            if relation >= 0 and own.any():
                atoms, places = np.unique(rows[own, 1:], axis=0, return_inverse=True)
                cells = self._cells.add(len(atoms), quantity=self._cells.length)
                self._show(relation, atoms, source=0, codes=0, cell=cells)
                fields = {"cell": cells[places.ravel()], "register": registers[own], "source": sources[own]}
                self._candidates.add(own.sum(), **fields, codes=codes)


def _conditions(table: dict[str, np.ndarray]) -> Conditions:
    return Conditions(table["source"], table["codes"])


def _parameters(expression: Expression | Test) -> Iterator[int]:
    """From left to right."""
    if isinstance(expression, Term):
        yield from (term for term in expression.terms if term >= 0)
    elif isinstance(expression, Operation | Test):
        yield from _parameters(expression.left)
        yield from _parameters(expression.right)
