"""Relational graph networks, with and without attention, that learn to solve PDDL problems.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that a process that only reads PDDL
does not load JAX.
"""

import importlib.util

import lazy_loader

__version__ = "0.4.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
if not importlib.util.find_spec("unified_planning"):  # So that `from gnnattn import *` needs no extra.
    __all__.remove("up")
