"""The compiled back end: C++ sources, and the loading of the modules that setup.py builds from them.

`network` runs the network and its gradient, choosing AVX-512, AVX2 or portable code at run time. A training step keeps
up to 128 MiB of its forward pass, and computes the rest again.

`engine` finds successors and relaxed plans. It is our own because pytyr 0.7.0 took 7 to 21 times as long to list a
state's actions. It computes in fractions of two 64-bit integers, and in Python's integers beyond those, which makes a
search about a fifth slower.
"""

from __future__ import annotations

import functools
import importlib
import logging
import os
from typing import Any

BACKENDS = ("auto", "native", "jax")
MISSING = "gnnattn was installed without a C++ compiler"


def load(name: str) -> Any:
    """The module `_network` or `_engine`, or None if it was not built or GNNATTN_NO_NATIVE is set."""
    return None if os.environ.get("GNNATTN_NO_NATIVE") else _imported(name)


@functools.cache
def _imported(name: str) -> Any:
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ImportError:
        _say_missing()
        return None


def _say_missing() -> None:
    if not os.environ.get("GNNATTN_SAID_NO_NATIVE"):
        os.environ["GNNATTN_SAID_NO_NATIVE"] = "1"  # Worker processes inherit it.
        logging.getLogger("gnnattn").warning(
            f"{MISSING}, so it runs slowly on JAX and in Python, and has no relaxed plans to search with."
        )
