"""What a family draws, and its text."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence


def names(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(1, count + 1)]


@dataclasses.dataclass(frozen=True)
class Instance:
    """Objects by type, and atoms without their parentheses."""

    objects: Mapping[str, Sequence[str]]
    init: Sequence[str]
    goal: Sequence[str]

    def text(self, name: str, domain: str) -> str:
        objects = "".join(f"\n    {' '.join(members)} - {kind}" for kind, members in self.objects.items())
        init, goal = ("".join(f"\n    ({atom})" for atom in atoms) for atoms in (self.init, self.goal))
        return (
            f"(define (problem {name})\n  (:domain {domain})\n  (:objects{objects})\n"
            f"  (:init{init})\n  (:goal (and{goal})))\n"
        )
