"""From a task's numbers to the pairs of a value and a scale, of which `magnitudes` makes features."""

from __future__ import annotations

import functools
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from gnnattn.data import magnitudes
from gnnattn.data.signature import Signature
from gnnattn.data.state import State
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import StateNumbers

NO_NUMBERS = np.zeros((0, 2), np.float32)


class NumberEncoder:
    """Encodes the numbers of one problem, whose `static` values are given. The other arguments are an `Encoding`'s.

    Attributes:
      relations: each quantity's, or -1 if the network does not see it.
      cost_scale: the largest |v| of the functions that costs use. It does not depend on which actions are scored.
    """

    def __init__(
        self, signature: Signature, index: Mapping[str, int], action_width: int, sees_costs: bool, static: Valued
    ) -> None:
        self._signature = signature
        self._action_width = action_width
        self._sees_costs = sees_costs
        self.relations = np.array([index.get(name, -1) for name, _ in signature.quantities], np.int32)
        self.cost_scale = 0.0
        if sees_costs:
            used = static.values[signature.of_costs(static.rows)]
            self.cost_scale = min(float(np.abs(used).max(initial=0)), magnitudes.LIMIT)

    def of_atoms(self, atoms: Valued, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows, owners and [V, 2] numbers of those valued atoms that the network sees."""
        seen = self.relations[atoms.rows[:, 0]] >= 0
        for quantity in set(atoms.rows[~seen, 0].tolist()):
            kind, _, function = self._signature.quantities[quantity][0].partition(":")
            if kind in ("raise", "lower"):
                _warn_of_unseen_gap(function)
        rows = atoms.rows[seen]
        values = atoms.values[seen]
        owners = owners[seen]
        scales = magnitudes.largest(values, owners * len(self.relations) + rows[:, 0])
        return rows, owners, magnitudes.with_scales(values, scales)

    def of_actions(self, given: np.ndarray, count: int) -> np.ndarray:
        """[count, action_width, 2], from each action's cost and margins."""
        width = self._action_width
        if not count or not width:
            return np.zeros((count, width, 2), np.float32)
        values = np.zeros((count, width))
        scales = np.full(width, np.inf)
        given = given[:, int(not self._sees_costs) :][:, :width]
        values[:, : given.shape[1]] = given
        scales[: self._sees_costs] = self.cost_scale
        return magnitudes.with_scales(values, scales)


def after_zeros(count: int, numbers: np.ndarray) -> np.ndarray:
    """The numbers of a table that begins with `count` rows that have none."""
    return np.concatenate([np.zeros((count, 2), np.float32), numbers])


def gathered(states: Sequence[State], action_width: int) -> StateNumbers:
    """The numbers of some states, in turn."""
    actions = [state.action_table(action_width and 1 + action_width) for state in states]
    width = max(state.numbers.rows.shape[1] for state in states)
    rows = [rows_lib.widen(state.numbers.rows, width) for state in states]
    values = np.concatenate([state.numbers.values for state in states])
    return StateNumbers(np.concatenate(rows), values, np.array([*map(len, rows)]), np.concatenate(actions))


@functools.cache
def _warn_of_unseen_gap(function: str) -> None:
    message = f"No training problem had a goal on the value of ({function} ...), so the network cannot see these."
    logging.getLogger("gnnattn").warning(message)
