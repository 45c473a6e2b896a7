"""Differences from a baseline, paired by test problem, with bootstrap intervals and what they allow one to say."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from gnnattn.runtime import tables
from gnnattn.study import rows as rows_lib
from gnnattn.study.rows import DONE, Row, split
from gnnattn.study.statistics import CONFIDENCE

MEASURES = ("coverage", "quality")
_RESAMPLES_IN_A_TAIL, _BATCH = 50, 2000
Pair = tuple[np.ndarray, np.ndarray]  # On one domain, [seeds, problems] of a variant and of the baseline.


class Difference(NamedTuple):
    """A variant's mean less the baseline's, in points of 100."""

    group: str
    variant: str
    baseline: str
    measure: str
    difference: float
    low: float
    high: float
    verdict: str


def legend(count: int, margin: float) -> str:
    return (
        f"Each variant less the first of its group, in points of 100. The {count} intervals hold together at 95%. "
        f"A variant is as good as the other if its interval lies within ±{margin:g}."
    )


def _shares(draws: np.ndarray) -> np.ndarray:
    """For [..., n] draws from n items, the share of the draws that each item got."""
    n = draws.shape[-1]
    bins = draws.reshape(-1, n) + np.arange(0, draws.size, n)[:, None]
    return np.bincount(bins.ravel(), minlength=draws.size).reshape(draws.shape) / n


def _mean_difference(pairs: Sequence[Pair], *draws: np.ndarray, axis: int = -1) -> np.ndarray:
    """For each domain, `draws` has indices of the variant's seeds, of the baseline's, and of the problems."""
    differences = []
    for i, (ours, theirs) in enumerate(pairs):
        our_seeds, their_seeds, problems = draws[3 * i : 3 * i + 3]
        each = _shares(our_seeds) @ ours - _shares(their_seeds) @ theirs
        differences.append(np.take_along_axis(each, problems, -1).mean(-1))
    return np.mean(differences, axis=0)


def interval(pairs: Sequence[Pair], confidence: float) -> tuple[float, float, float]:
    """The mean difference over domains, and its percentile interval. Both sides get the same draw of problems."""
    draws = [np.arange(size) for ours, theirs in pairs for size in (len(ours), len(theirs), ours.shape[1])]
    statistic = functools.partial(_mean_difference, pairs)
    ends = stats.bootstrap(
        draws,
        statistic,
        n_resamples=round(2 * _RESAMPLES_IN_A_TAIL / (1 - confidence)),
        batch=_BATCH,
        confidence_level=confidence,
        method="percentile",
        random_state=np.random.default_rng(0),
    ).confidence_interval
    return float(statistic(*draws)), float(ends.low), float(ends.high)


def verdict(low: float, high: float, margin: float) -> str:
    if -margin <= low and high <= margin:
        return "as good"
    if low > 0:
        return "better"
    return "worse" if high < 0 else "not decided"


def _pairs(ours: Sequence[Row], theirs: Sequence[Row], measure: str) -> list[Pair]:
    """Empty unless both have the same problems of the same domains, with at least two seeds and two problems each."""
    sides = split(ours, "domain"), split(theirs, "domain")
    if sides[0].keys() != sides[1].keys():
        return []
    pairs = []
    for domain in sides[0]:
        if len({rows_lib.problems_of(row) for side in sides for row in side[domain]}) > 1:
            return []
        one, other = (np.array([row["scores"][measure] for row in side[domain]]) for side in sides)
        pairs.append((100 * one, 100 * other))
    return pairs if all(min(side.shape) > 1 for pair in pairs for side in pair) else []


def _comparisons(groups: Mapping[str, Sequence[Row]]) -> Iterator[tuple[tuple[str, str, str, str], list[Pair]]]:
    for group, rows in groups.items():
        variants = list(split((row for row in rows if row["status"] == DONE and "scores" in row), "variant").items())
        for variant, own in variants[1:]:
            for measure in MEASURES:
                if pairs := _pairs(own, variants[0][1], measure):
                    yield (group, variant, variants[0][0], measure), pairs


def compare(groups: Mapping[str, Sequence[Row]], margin: float) -> list[Difference]:
    """Each variant against the first of its group, with Bonferroni's correction. The rows have had `add_quality`."""
    comparisons, found = list(_comparisons(groups)), []
    for names, pairs in comparisons:
        mean, low, high = interval(pairs, 1 - (1 - CONFIDENCE) / len(comparisons))
        found.append(Difference(*names, mean, low, high, verdict(low, high, margin)))
    return found


def markdown(differences: Sequence[Difference]) -> str:
    lines: dict[tuple[str, ...], list[str]] = {}
    for one in differences:
        cells = lines.setdefault(one[:3], list(one[:3]))
        cells += [f"{one.difference:+z.1f} ({one.low:+z.1f} to {one.high:+z.1f})", one.verdict]
    return tables.markdown(["Group", "Variant", "Against", "Coverage", "", "Quality", ""], lines.values(), left=3)
