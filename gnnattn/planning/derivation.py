"""The interpreter's store of true atoms, and the order in which it derives more."""

from __future__ import annotations

import collections
import heapq
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from gnnattn.pddl.analysis import signed_atoms
from gnnattn.pddl.syntax import Atom, Axiom

Binding = Mapping[str, str]


class Facts:
    """A set of atoms. It is indexed by a predicate's known arguments once a join asks for that."""

    def __init__(self, atoms: Iterable[Atom]) -> None:
        self.atoms = set(atoms)
        self._indexes: dict[str, dict[tuple[int, ...], dict[tuple[str, ...], set[tuple[str, ...]]]]] = {}

    def flip(self, atom: Atom) -> None:
        self.atoms ^= {atom}
        for known, index in self._indexes.get(atom.predicate, {}).items():
            index[tuple(atom.args[i] for i in known)] ^= {atom.args}

    def matching(self, pattern: Atom, binding: Binding, unbound: Mapping[str, object]) -> set[tuple[str, ...]]:
        """The arguments of the atoms that agree with `pattern` wherever it has no unbound variable."""
        known = tuple(i for i, term in enumerate(pattern.args) if term not in unbound)
        indexes = self._indexes.setdefault(pattern.predicate, {})
        if known not in indexes:
            indexes[known] = collections.defaultdict(set)
            for predicate, args in self.atoms:
                if predicate == pattern.predicate:
                    indexes[known][tuple(args[i] for i in known)].add(args)
        return indexes[known][tuple(binding.get(pattern.args[i], pattern.args[i]) for i in known)]


class Query(NamedTuple):
    """The atoms of a derived predicate that have these arguments, where None stands for any."""

    predicate: str
    args: tuple[str | None, ...]


class Derivation:
    """The derived atoms of one state, found on demand by tabling.

    A query is answered again when one that it read has grown. Lower strata go first, so that a predicate is complete
    before an answer rests on its negation.
    """

    def __init__(self, levels: Mapping[str, int], answer: Callable[[Query], set[Atom]]) -> None:
        self.facts = Facts(())
        self._levels = levels
        self._answer = answer
        self._counts: dict[Query, int] = {}
        self._readers: dict[Query, dict[Query, None]] = collections.defaultdict(dict)
        self._heap: list[tuple[int, int, Query]] = []
        self._waiting: set[Query] = set()
        self._order = itertools.count()
        self._current: Query | None = None

    def ask(self, query: Query) -> None:
        """Makes `facts` complete for a query; or, while another is being answered, notes that it depends on this."""
        if query not in self._counts:
            self._counts[query] = 0
            self._put(query)
        if self._current:
            self._readers[query][self._current] = None
            return
        while self._heap:
            self._answer_next()

    def _put(self, query: Query) -> None:
        if query not in self._waiting:
            self._waiting.add(query)
            heapq.heappush(self._heap, (self._levels[query.predicate], -next(self._order), query))

    def _answer_next(self) -> None:
        level, _, query = heapq.heappop(self._heap)
        self._waiting.remove(query)
        self._current = query
        atoms = self._answer(query)
        self._current = None
        if self._heap and self._heap[0][0] < level:  # It read a lower stratum that was not yet complete.
            self._put(query)
        elif len(atoms) > self._counts[query]:
            self._counts[query] = len(atoms)
            for atom in atoms - self.facts.atoms:
                self.facts.flip(atom)
            for reader in self._readers[query]:
                self._put(reader)


def levels(axioms: Sequence[Axiom]) -> dict[str, int]:
    """Each derived predicate's stratum: at least that of all that it uses, and above those that it uses negated."""
    level = {axiom.predicate: 0 for axiom in axioms}
    users = collections.defaultdict(list)
    for axiom in axioms:
        for atom, positive in signed_atoms(axiom.body):
            users[atom.predicate].append((axiom.predicate, not positive))
    raised = collections.deque(level)
    while raised:
        used = raised.popleft()
        for user, negated in users[used]:
            if level[user] < level[used] + negated:
                level[user] = level[used] + negated
                raised.append(user)
    return level
