"""What a network is shown of a task. The host's encoder, the compiled one and the environment all read it here.

A relation's name is a kind, a colon and a PDDL name, as in `pending:on`. An atom's *standing* in a state is a sum of
the flags below, and it decides which relations have the atom.
"""

from __future__ import annotations

from typing import NamedTuple

TRUE = 1
WANTED = 2  # The goal needs it true.
UNWANTED = 4  # The goal needs it false.
STANDINGS = range(8)


class Kind(NamedTuple):
    """A kind of relation. It has the atoms whose standing has all the flags of `needs`, and none of `lacks`."""

    name: str
    needs: int = TRUE
    lacks: int = 0

    def relation(self, name: str) -> str:
        return f"{self.name}:{name}"

    def has(self, standing: int) -> bool:
        return standing & self.needs == self.needs and not standing & self.lacks


STATE = Kind("state")
TYPE = Kind("type")
CONSTANT = Kind("constant")
ACTION = Kind("action")  # An applicable action, as an atom.
FOCUS = Kind("focus").relation("last")  # The arguments of the action that led to the state.
WHOLE_GOALS = (
    Kind("goal", needs=WANTED),
    Kind("not-goal", needs=UNWANTED),
)
SPLIT_GOALS = (
    Kind("achieved", needs=WANTED | TRUE),
    Kind("pending", needs=WANTED, lacks=TRUE),
    Kind("not-achieved", needs=UNWANTED, lacks=TRUE),
    Kind("not-pending", needs=UNWANTED | TRUE),
)

# A *link* is an atom that some of an action's arguments could form. It has a feature for each of these flags.
LINK_FLAGS = (TRUE, WANTED, UNWANTED)
LINK_FEATURES = len(LINK_FLAGS)
