"""Another name for `gnnattn.generators`, which released programs import."""

from gnnattn.generators import *  # noqa: F403
from gnnattn.generators import __all__  # noqa: F401
