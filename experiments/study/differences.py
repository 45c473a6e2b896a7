"""Differences from a baseline, paired by domain and seed, and what their intervals allow one to say."""

from __future__ import annotations

import bisect
import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gnnattn.experiments.study import rows as rows_lib
from gnnattn.experiments.study.rows import DONE, Row, split
from gnnattn.experiments.study.statistics import CONFIDENCE, Estimate
from gnnattn.runtime import tables

MEASURES = ("progress", "quality", "coverage", "validation_progress")  # By default, the first that the rows have.
OPEN = "not decided"
_MOST_SEEDS = 10_000


class Difference(NamedTuple):
    """A variant's mean less the baseline's, in points of 100.

    Attributes:
      seeds: the fewest pairs of runs in a domain.
      more_seeds: how many more each domain needs for a verdict, if the mean and the variances stay as they are.
    """

    group: str
    variant: str
    baseline: str
    measure: str
    seeds: int
    difference: float
    low: float
    high: float
    verdict: str
    more_seeds: int


def legend(measure: str, margin: float) -> str:
    return (
        f"Each variant's {measure.replace('_', ' ')} less that of the first of its group, in points of 100, paired by "
        "domain and seed. The intervals of a family hold together at 95%: it is the groups whose names agree up to a "
        f"dot. A variant is as good as the other if its interval lies within ±{margin:g}."
    )


def paired(ours: Sequence[Row], theirs: Sequence[Row], measure: str) -> list[list[float]]:
    """For each domain, the differences by seed. Empty unless both have the same problems, and two seeds in common."""
    sides = split(ours, "domain"), split(theirs, "domain")
    if sides[0].keys() != sides[1].keys():
        return []
    samples = []
    for domain in sides[0]:
        if len({rows_lib.problems_of(row) for side in sides for row in side[domain]}) > 1:
            return []
        one, other = ({row["seed"]: row[measure] for row in side[domain]} for side in sides)
        samples.append([100 * (one[seed] - other[seed]) for seed in one if seed in other])
    return samples if min(map(len, samples)) > 1 else []


def verdict(low: float, high: float, margin: float) -> str:
    if -margin <= low and high <= margin:
        return "as good"
    if low > 0:
        return "better"
    return "worse" if high < 0 else OPEN


def _interval(found: Estimate, confidence: float) -> tuple[float, float]:
    half_width = found.half_width(confidence)
    return found.mean - half_width, found.mean + half_width


def _more_seeds(found: Estimate, confidence: float, margin: float) -> int:
    def is_decided(more: int) -> bool:
        larger = found._replace(seeds=tuple(seeds + more for seeds in found.seeds))
        return verdict(*_interval(larger, confidence), margin) != OPEN

    return bisect.bisect_left(range(_MOST_SEEDS), True, key=is_decided)


def _comparisons(groups: Mapping[str, Sequence[Row]], measure: str) -> Iterator[tuple[str, str, str, Estimate]]:
    for group, rows in groups.items():
        variants = list(split((row for row in rows if row["status"] == DONE and measure in row), "variant").items())
        for variant, own in variants[1:]:
            if samples := paired(own, variants[0][1], measure):
                yield group, variant, variants[0][0], Estimate.of(samples)


def family(group: str) -> str:
    return group.partition(".")[0]


def compare(groups: Mapping[str, Sequence[Row]], measure: str, margin: float) -> list[Difference]:
    """Each variant against the first of its group, with Bonferroni's correction within each family."""
    comparisons = list(_comparisons(groups, measure))
    differences = []
    sizes = collections.Counter(family(group) for group, *_ in comparisons)
    for group, variant, baseline, found in comparisons:
        confidence = 1 - (1 - CONFIDENCE) / sizes[family(group)]
        low, high = _interval(found, confidence)
        answer = verdict(low, high, margin), _more_seeds(found, confidence, margin)
        differences.append(
            Difference(group, variant, baseline, measure, min(found.seeds), found.mean, low, high, *answer)
        )
    return differences


def markdown(differences: Sequence[Difference]) -> str:
    def cells(one: Difference) -> list[object]:
        interval = f"{one.difference:+z.1f} ({one.low:+z.1f} to {one.high:+z.1f})"
        return [one.group, one.variant, one.baseline, one.seeds, interval, one.verdict, one.more_seeds or ""]

    head = ["Group", "Variant", "Against", "Seeds", "Difference", "Verdict", "More seeds needed"]
    return tables.markdown(head, map(cells, differences), left=3)
