"""The compiled back end: C++ sources, and the loading of the modules that setup.py builds from them."""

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
