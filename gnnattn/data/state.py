"""One state with its goal, and ways to make one with or without PDDL."""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import numpy.typing as npt

from gnnattn.data import features as features_lib
from gnnattn.data.features import Features
from gnnattn.data.signature import Signature
from gnnattn.planning import rows as rows_lib
from gnnattn.planning.numbers import Valued
from gnnattn.planning.quantities import VALUE, StateNumbers
from gnnattn.planning.task import Instance, Task
from gnnattn.runtime.errors import InputError


@dataclasses.dataclass(frozen=True, eq=False)
class State:
    """A set of objects, the atoms true of them, their numbers, and a goal.

    Attributes:
      instance: the objects' names and types, the static atoms and values, and the goal.
      atoms: [A, 1 + arity] the other atoms: the index of a predicate of `signature`, then objects, then -1s.
      actions: [T, 1 + arity] applicable actions in the same form, for the action head.
      representatives: [T] for each action, the position of the symmetric one that stands for it, if these are known.
      numbers: the other valued atoms, as rows over `signature.quantities` with a value each.
      action_numbers: [T, ...] each action's cost, and then the margins of its numeric preconditions.
      start: the initial state of its task, if it has a task. That sets the network's depth.
      features: the vectors that `with_features` gave to its objects and atoms.
    """

    signature: Signature
    instance: Instance
    atoms: np.ndarray
    actions: np.ndarray
    representatives: np.ndarray | None = None
    numbers: Valued = dataclasses.field(default_factory=Valued.empty)
    action_numbers: np.ndarray | None = None
    start: State | None = dataclasses.field(default=None, repr=False)
    features: Features | None = dataclasses.field(default=None, repr=False)

    @classmethod
    def from_atoms(
        cls,
        signature: Signature,
        objects: Sequence[str] | Mapping[str, Sequence[str]],
        atoms: Iterable[Sequence[str]],
        goal: Iterable[Sequence[str]] = (),
        negative_goal: Iterable[Sequence[str]] = (),
        *,
        values: Mapping[tuple[str, ...], float] | None = None,
    ) -> State:
        """From names. An atom is `("on", "a", "b")`, and `objects` may map each name to its types.

        `values` maps terms of the signature's functions to numbers, as in `{("toll", "a", "b"): 3}`.
        """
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

        values = values or {}
        if wrong := [term for term in values if not isinstance(term, tuple) or not term]:
            raise InputError(f"values: expected a term such as ('toll', 'a', 'b'), got {wrong[0]!r}")
        valued = {
            function: (terms, [value for term, value in values.items() if term[0] == function])
            for function, terms in arrays(values).items()
        }
        tables = map(arrays, (atoms, goal, negative_goal))
        state = cls.from_arrays(signature, len(number), *tables, values=valued)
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
        *,
        values: Mapping[str, tuple[npt.ArrayLike, npt.ArrayLike]] | None = None,
    ) -> State:
        """From an integer array [count, arity] for each predicate. The objects are named `0`, `1` and so on.

        `values` has such an array for each function, and the [count] values of those terms.
        """
        true, wanted, unwanted = (_table(signature, num_objects, given or {}) for given in (atoms, goal, negative_goal))
        valued = _valued(signature, num_objects, values or {})
        of_costs = signature.of_costs(valued.rows)  # They are static, and set the scale of the actions' costs.
        static, numbers = (Valued(valued.rows[kept], valued.values[kept]) for kept in (of_costs, ~of_costs))
        names = tuple(map(str, range(num_objects)))
        instance = Instance(names, ((),) * num_objects, true[:0], wanted, unwanted, static)
        return cls(signature, instance, true, np.zeros((0, 2), np.int32), numbers=numbers)

    @classmethod
    def from_task(cls, task: Task, state: int | None = None, *, prune: bool = False) -> State:
        """A state of a task, by default the initial one. Its actions are `task.actions(state, prune=prune)`."""
        if task not in _STARTS:
            _STARTS[task] = cls._of_task(task, task.initial_state, prune=True)
        state = task.initial_state if state is None else state
        return dataclasses.replace(cls._of_task(task, state, prune=prune), start=_STARTS[task])

    @classmethod
    def _of_task(cls, task: Task, state: int, *, prune: bool) -> State:
        actions = task.actions(state, prune=prune)
        numbers = StateNumbers.of(task, [state], actions, [len(actions)])
        representatives = None if prune else task.representatives(state)
        tables = task.atoms(state), task.action_rows(actions), representatives
        signature = Signature.from_domain(task.domain)
        return cls(signature, task.instance, *tables, Valued(numbers.rows, numbers.values), numbers.actions)

    def with_features(
        self,
        objects: npt.ArrayLike | None = None,
        atoms: Mapping[str, tuple[npt.ArrayLike, npt.ArrayLike]] | None = None,
    ) -> State:
        """This state with vectors of features, for a model with an `object_feature_width` or `atom_feature_width`.

        Args:
          objects: [N, width] a vector for each object, in their order.
          atoms: by predicate, the arguments [count, arity] of true atoms as integers, and their vectors [count, width].
            Other atoms have zeros.
        """
        count = len(self.instance.objects)
        true = np.sort(np.concatenate([rows_lib.keys(self.atoms), rows_lib.keys(self.instance.static)]))
        of_atoms = {}
        for predicate, pair in (atoms or {}).items():
            label = f"features of {predicate}"
            if not isinstance(pair, tuple | list) or len(pair) != 2:
                raise InputError(f"{label}: expected its atoms' arguments, and a vector for each")
            rows = _table(self.signature, count, {predicate: pair[0]})
            arguments = _arguments(label, pair[0], dict(self.signature.predicates)[predicate], count)
            if len(rows) < len(arguments) or not rows_lib.contains(true, rows_lib.keys(rows)).all():
                raise InputError(f"{label}: an atom is given twice, or is not true in this state")
            if len(arguments):
                of_atoms[predicate] = arguments.astype(np.int32), features_lib.vectors(label, pair[1], len(arguments))
        of_objects = None if objects is None else features_lib.vectors("features of objects", objects, count)
        return dataclasses.replace(self, features=Features(objects=of_objects, atoms=of_atoms))

    def action_table(self, width: int) -> np.ndarray:
        """[T, width] `action_numbers`, cut or filled up with zeros."""
        table = np.zeros((len(self.actions), width))
        if table.size:
            if self.action_numbers is None or np.shape(self.action_numbers)[:-1] != (len(table),):
                raise InputError("this signature needs the state's action_numbers, with a row for each of its actions")
            table[:, : self.action_numbers.shape[1]] = self.action_numbers[:, :width]
        return table

    def pruned(self) -> tuple[State, np.ndarray]:
        """This state with one of each set of symmetric actions, as a search has it; and each action's place in it."""
        if self.representatives is None or len(self.representatives) != len(self.actions):
            return self, np.arange(len(self.actions))
        kept, places = np.unique(self.representatives, return_inverse=True)
        numbers = None if self.action_numbers is None else self.action_numbers[kept]
        return dataclasses.replace(
            self, actions=self.actions[kept], representatives=None, action_numbers=numbers
        ), places


_STARTS = weakref.WeakKeyDictionary[Task, State]()


def _table(signature: Signature, num_objects: int, atoms: Mapping[str, npt.ArrayLike]) -> np.ndarray:
    arities = dict(signature.predicates)
    width = 1 + max([1, *arities.values()])
    tables = [np.zeros((0, width), np.int32)]
    for predicate, given in atoms.items():
        if predicate not in arities:
            raise InputError(f"undefined predicate {predicate}")
        arguments = _arguments(f"predicate {predicate}", given, arities[predicate], num_objects)
        rows = _rows(list(arities).index(predicate), arguments, width)
        tables.append(rows[rows_lib.firsts(rows)])
    return np.concatenate(tables)


def _valued(
    signature: Signature, num_objects: int, values: Mapping[str, tuple[npt.ArrayLike, npt.ArrayLike]]
) -> Valued:
    """A quantity that is not a function's value goes by its full name."""
    arities = dict(signature.quantities)
    width = 1 + max([1, *arities.values()])
    parts = [Valued.empty(width)]
    for function, pair in values.items():
        name = next((name for name in (f"{VALUE}{function}", function) if name in arities), None)
        label = f"function {function}"
        if name is None:
            raise InputError(f"undefined {label}")
        try:
            terms, given = pair
            numbers = np.asarray(given, np.float64)
        except (TypeError, ValueError):
            raise InputError(f"{label}: expected its terms' arguments, and a number for each") from None
        rows = _rows(list(arities).index(name), _arguments(label, terms, arities[name], num_objects), width)
        if numbers.shape != (len(rows),) or not np.isfinite(numbers).all():
            raise InputError(f"{label}: expected a finite number for each of its {len(rows)} terms")
        parts.append(Valued(rows, numbers))
    valued = Valued(*map(np.concatenate, zip(*parts)))
    if len(repeated := np.delete(valued.rows, rows_lib.firsts(valued.rows), axis=0)):
        raise InputError(f"function {list(arities)[repeated[0, 0]].removeprefix(VALUE)}: a term is given twice")
    return valued


def _arguments(label: str, given: npt.ArrayLike, arity: int, num_objects: int) -> np.ndarray:
    try:
        array = np.asarray(given)
    except ValueError:
        raise InputError(f"{label}: every atom must have {arity} arguments") from None
    if array.ndim == 1 and (arity == 1 or not len(array)):
        array = array.reshape(len(array), arity)
    if array.ndim != 2 or array.shape[1] != arity or (array.size and array.dtype.kind not in "iu"):
        raise InputError(f"{label}: expected integers of shape [count, {arity}], got {array.shape}")
    if array.size and not 0 <= array.min() <= array.max() < num_objects:
        raise InputError(f"{label}: an argument is outside 0 to {num_objects - 1}")
    return array


def _rows(symbol: int, arguments: np.ndarray, width: int) -> np.ndarray:
    return rows_lib.widen(np.column_stack([np.full(len(arguments), symbol), arguments]).astype(np.int32), width)
