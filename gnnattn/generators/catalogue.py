"""The families by name, and writing a set of their problems.

A problem is named FAMILY-SIZE-I.pddl. It is solvable, needs a plan, and depends only on its name and the seed. Small
problems may repeat. Sizes go up to 2,000; up to 6, a problem has under 20,000 states.

  Family     A size counts    It tests
  blocks     blocks           long chains; start and goal are uniform over all arrangements
  gripper    balls            counting
  elevator   passengers       high degree: every pair of floors is related
  visitall   cells            distances
  roads      towns            a ternary relation: each van has its own roads
  tools      bolts            dead ends: the path is one-way, and every tool is needed
"""

from __future__ import annotations

import numbers
import os
import pathlib
import random
import types
from collections.abc import Iterable

from gnnattn.generators import blocks, elevator, gripper, roads, tools, visitall
from gnnattn.runtime.errors import InputError
from gnnattn.runtime.files import PathLike, write_atomically

MAX_SIZE = 2_000  # An elevator problem grows with the square of its size, and must stay readable.
MAX_COUNT = 100_000

# Each module has DOMAIN, MIN_SIZE and draw(size, rng).
_MODULES = {
    "blocks": blocks,
    "gripper": gripper,
    "elevator": elevator,
    "visitall": visitall,
    "roads": roads,
    "tools": tools,
}
FAMILIES = tuple(_MODULES)


def domain_text(family: str) -> str:
    """The PDDL domain of a family."""
    return _module(family).DOMAIN


def problem_text(family: str, size: int, seed: int) -> str:
    """A problem that is solvable and not yet solved. The same arguments always give the same text."""
    _check_size(family, size)
    name = f"{family}-{size}-{seed}"
    return _module(family).draw(int(size), random.Random(name)).text(name, family)


def generate(family: str, sizes: Iterable[int], count: int, output: PathLike, seed: int = 0) -> list[pathlib.Path]:
    """Writes `domain.pddl` and `count` problems of each size into `output`, and returns the problems' paths.

    A file does not depend on the other sizes or on `count`, so a set can be extended in place. If any file exists with
    other content, nothing is written.
    """
    folder = pathlib.Path(output)
    sizes = list(dict.fromkeys(sizes))
    texts = {folder / "domain.pddl": domain_text(family)}
    if not sizes:
        raise InputError("sizes: give at least one size")
    for size in sizes:
        _check_size(family, size)
    _check_range("count", count, 1, MAX_COUNT)
    for size in sizes:
        for i in range(count):  # Two seeds share no draw, so they can make a training set and a test set.
            texts[folder / f"{family}-{size:03d}-{i}.pddl"] = problem_text(family, size, seed * MAX_COUNT + i)
    missing = [path for path, text in texts.items() if not _is_written(path, text)]
    for path in missing:
        write_atomically(path, texts[path])
    return list(texts)[1:]


def _module(family: str) -> types.ModuleType:
    if family not in _MODULES:
        raise InputError(f"unknown family {family!r}; choose from {', '.join(FAMILIES)}")
    return _MODULES[family]


def _check_size(family: str, size: int) -> None:
    _check_range(f"sizes: a size of {family}", size, _module(family).MIN_SIZE, MAX_SIZE)


def _check_range(what: str, value: object, low: int, high: int) -> None:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise InputError(f"{what} must be a whole number from {low} to {high}, not {value!r}")


def _is_written(path: pathlib.Path, text: str) -> bool:
    if not os.path.lexists(path):
        return False
    try:
        if path.is_file() and path.read_bytes().replace(b"\r\n", b"\n") == text.encode():
            return True
    except OSError as error:
        raise InputError(f"{path}: cannot read: {error.strerror}") from None
    raise InputError(f"{path}: exists with different content; choose another output folder, or remove it")
