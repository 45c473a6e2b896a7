"""Settings for all tests. They go through `jax.config`, so that subprocesses run as a user's would."""

import jax
import pytest

jax.config.update("jax_num_cpu_devices", 2)
jax.config.update("jax_numpy_rank_promotion", "raise")


@pytest.fixture(scope="module")
def quick_compilation():
    """Trades running speed for compiling speed: for modules that compile many small networks and train none."""
    quick = {"jax_disable_most_optimizations": True, "jax_traceback_in_locations_limit": 0}
    usual = {name: jax.config.values[name] for name in quick}
    for name, value in quick.items():
        jax.config.update(name, value)
    yield
    for name, value in usual.items():
        jax.config.update(name, value)
