"""Another name for `gnnattn.analysis.explain`, which released programs import."""

from gnnattn.analysis.explain import *  # noqa: F403
from gnnattn.analysis.explain import __all__  # noqa: F401
