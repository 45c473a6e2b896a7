"""Another name for `gnnattn.pddl`, which released programs import."""

from gnnattn.pddl import *  # noqa: F403
from gnnattn.pddl import __all__  # noqa: F401
