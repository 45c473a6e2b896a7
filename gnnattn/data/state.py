"""One state with its goal, and ways to make one with or without PDDL."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from gnnattn.data.signature import Signature
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.task import Instance, Task
from gnnattn.runtime.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """A set of objects, the atoms true of them, and a goal.

    Attributes:
      instance: the objects' names and types, the static atoms and the goal.
      atoms: [A, 1 + arity] the other atoms: the index of a predicate of `signature`, then objects, then -1s.
      actions: [T, 1 + arity] applicable actions in the same form, for the action head.
      representatives: [T] for each action, the position of the symmetric one that stands for it, if these are known.
    """

    signature: Signature
    instance: Instance
    atoms: np.ndarray
    actions: np.ndarray
    representatives: np.ndarray | None = None

    @classmethod
    def from_atoms(
        cls,
        signature: Signature,
        objects: Sequence[str] | Mapping[str, Sequence[str]],
        atoms: Iterable[Sequence[str]],
        goal: Iterable[Sequence[str]] = (),
        negative_goal: Iterable[Sequence[str]] = (),
    ) -> State:
        """From names. An atom is `("on", "a", "b")`, and `objects` may map each name to its types."""
        number = {name: i for i, name in enumerate(objects)}
        if len(number) < len(objects):
            raise InputError("objects: a name is given twice")

        def arrays(named: Iterable[Sequence[str]]) -> dict[str, list[list[int]]]:
            grouped: dict[str, list[list[int]]] = {}
            for predicate, *arguments in named:
                if unknown := [name for name in arguments if name not in number]:
                    raise InputError(f"atom {(predicate, *arguments)}: undefined object {unknown[0]}")
                grouped.setdefault(predicate, []).append([number[name] for name in arguments])
            return grouped

        state = cls.from_arrays(signature, len(number), arrays(atoms), arrays(goal), arrays(negative_goal))
        kinds = objects.values() if isinstance(objects, Mapping) else [()] * len(number)
        types = tuple((kind,) if isinstance(kind, str) else tuple(kind) for kind in kinds)
        if undefined := {kind for group in types for kind in group} - {"object", *signature.types}:
            raise InputError(f"objects: undefined type {min(undefined)}")
        instance = dataclasses.replace(state.instance, objects=tuple(number), types=types)
        return dataclasses.replace(state, instance=instance)

    @classmethod
    def from_arrays(
        cls,
        signature: Signature,
        num_objects: int,
        atoms: Mapping[str, npt.ArrayLike],
        goal: Mapping[str, npt.ArrayLike] | None = None,
        negative_goal: Mapping[str, npt.ArrayLike] | None = None,
    ) -> State:
        """From an integer array [count, arity] for each predicate. The objects are named `0`, `1` and so on."""
        true, wanted, unwanted = (_table(signature, num_objects, given or {}) for given in (atoms, goal, negative_goal))
        instance = Instance(tuple(map(str, range(num_objects))), ((),) * num_objects, true[:0], wanted, unwanted)
        return cls(signature, instance, true, np.zeros((0, 2), np.int32))

    @classmethod
    def from_task(cls, task: Task, state: int | None = None, *, prune: bool = False) -> State:
        """A state of a task, by default the initial one. Its actions are `task.actions(state, prune=prune)`."""
        state = task.initial_state if state is None else state
        actions = task.action_rows(task.actions(state, prune=prune))
        representatives = None if prune else task.representatives(state)
        return cls(Signature.from_domain(task.domain), task.instance, task.atoms(state), actions, representatives)

    def pruned(self) -> tuple[State, np.ndarray]:
        """This state with one of each set of symmetric actions, as a search has it; and each action's place in it."""
        if self.representatives is None or len(self.representatives) != len(self.actions):
            return self, np.arange(len(self.actions))
        kept, places = np.unique(self.representatives, return_inverse=True)
        return dataclasses.replace(self, actions=self.actions[kept], representatives=None), places


def _table(signature: Signature, num_objects: int, atoms: Mapping[str, npt.ArrayLike]) -> np.ndarray:
    arities = dict(signature.predicates)
    width = 1 + max([1, *arities.values()])
    tables = [np.zeros((0, width), np.int32)]
    for predicate, given in atoms.items():
        if predicate not in arities:
            raise InputError(f"undefined predicate {predicate}")
        arity = arities[predicate]
        try:
            array = np.asarray(given)
        except ValueError:
            raise InputError(f"predicate {predicate}: every atom must have {arity} arguments") from None
        if array.ndim == 1 and (arity == 1 or not len(array)):
            array = array.reshape(len(array), arity)
        if array.ndim != 2 or array.shape[1] != arity or (array.size and array.dtype.kind not in "iu"):
            raise InputError(f"predicate {predicate}: expected integers of shape [count, {arity}], got {array.shape}")
        if array.size and not 0 <= array.min() <= array.max() < num_objects:
            raise InputError(f"predicate {predicate}: an argument is outside 0 to {num_objects - 1}")
        rows = np.column_stack([np.full(len(array), list(arities).index(predicate)), array]).astype(np.int32)
        tables.append(rows_lib.widen(rows[np.sort(np.unique(rows_lib.keys(rows), return_index=True)[1])], width))
    return np.concatenate(tables)
