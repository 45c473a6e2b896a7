"""Encoded states, before they are padded into batches."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# The columns of `Graphs.sizes`. Those of the rows begin with `Encoding.atom_columns`.
OBJECTS = 1
ROWS = slice(2, None)
SHARED, OWN, ACTIONS = range(3)  # A state's spans.
START, LENGTH = range(2)  # The two numbers of a span.


class Graphs(NamedTuple):
    """S encoded states, unpadded. Objects are numbered within each state.

    Attributes:
      rows: [R, 1 + arity] atoms of `Encoding.relations`.
      spans: [S, 3, 2] start and length of each state's shared rows (stored once a problem), own rows and actions.
      actions: [T, 1 + arity] the actions to score.
      links: [T, link_width] their link features.
      sizes: [S, 2 + senders + schemas] 1, the number of objects, then of atoms and actions by relation and schema.
      projections: [S, groups] an upper bound on what `Layout.projections` counts.
      read: [S] how many objects, from the first, the readout sums.
      numbers: [R, 2] the value and the scale of each row of a valued relation; [0, 2] if there is no such relation.
      action_numbers: [T, action_width, 2] the same for the actions.
      features: [S] each state's `Features` or None; [0] if the encoding has no vectors of features.
    """

    rows: np.ndarray
    spans: np.ndarray
    actions: np.ndarray
    links: np.ndarray
    sizes: np.ndarray
    projections: np.ndarray
    read: np.ndarray
    numbers: np.ndarray
    action_numbers: np.ndarray
    features: np.ndarray

    @property
    def num_objects(self) -> np.ndarray:
        """[S]."""
        return self.sizes[:, OBJECTS]

    @property
    def num_actions(self) -> np.ndarray:
        """[S]."""
        return self.spans[:, ACTIONS, LENGTH]

    @property
    def atom_spans(self) -> np.ndarray:
        """[S, 2, 2] the spans of each state's shared and own `rows`."""
        return self.spans[:, :ACTIONS]

    @property
    def action_spans(self) -> np.ndarray:
        """[S, 2] the span of each state's `actions`."""
        return self.spans[:, ACTIONS]

    def select(self, states: np.ndarray | slice) -> Graphs:
        """Some of the states. They keep all the rows."""
        return self._replace(
            spans=self.spans[states],
            sizes=self.sizes[states],
            projections=self.projections[states],
            read=self.read[states],
            features=self.features[states] if len(self.features) else self.features,
        )


def concatenate(parts: Sequence[Graphs]) -> Graphs:
    """All the states of `parts`, in order."""
    if len(parts) == 1:
        return parts[0]
    joined = Graphs(*(np.concatenate(column) for column in zip(*parts)))
    lengths = np.array([(len(part.rows), len(part.rows), len(part.actions)) for part in parts])
    starts = lengths.cumsum(axis=0) - lengths
    joined.spans[..., START] += starts.repeat([len(part.spans) for part in parts], axis=0)
    return joined
