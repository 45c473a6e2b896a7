"""Plugins: a user's modules, which register rules when they are imported.

Only the user names a plugin. A file may say which one it needs, but nothing is imported on its word.
"""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterable

from gnnattn.runtime.errors import InputError

_VARIABLE = "GNNATTN_WORKER_PLUGINS"
_loaded: dict[str, None] = {}  # An ordered set.


def load(names: Iterable[str]) -> None:
    """Imports modules by name, from Python's path or else from the current folder."""
    for name in names:
        if name.endswith(".py") or not all(part.isidentifier() for part in name.split(".")):
            raise InputError(f"plugin={name}: expected a module's name, such as my_rules for the file my_rules.py")
        if os.getcwd() not in sys.path:
            sys.path.append(os.getcwd())  # Last, so that a file here hides no installed package.
        importlib.invalidate_caches()
        try:
            importlib.import_module(name)
        except Exception as error:
            if isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}."):
                raise InputError(f"plugin={name}: no such module in this folder or on Python's path") from None
            raise InputError(f"plugin={name}: importing it failed: {type(error).__name__}: {error}") from error
        note(name)


def note(name: str) -> None:
    """Records that an imported module is a plugin."""
    _loaded[name] = None


def environment() -> dict[str, str]:
    """The variables that pass this process's plugins on to a worker that has the same `sys.path`."""
    return {_VARIABLE: " ".join(dict.fromkeys([*_inherited(), *_loaded]))}


def load_inherited() -> None:
    """In a worker, imports its caller's plugins. This waits until a rule is missing, as most plugins import JAX."""
    load(name for name in _inherited() if name not in _loaded)


def _inherited() -> list[str]:
    return os.environ.get(_VARIABLE, "").split()
