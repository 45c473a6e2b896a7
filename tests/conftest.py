"""Settings for all tests, whose time goes mostly to compiling small networks."""

import gc
import os

import jax
import pytest

# Subprocesses inherit these, so their results match ours to the bit. Under jax 0.10 the older emitters compile three
# times as fast. XLA ignores an extra option that it has dropped, where --xla_cpu_use_fusion_emitters aborts jax 0.12.
os.environ["XLA_FLAGS"] = (
    "--xla_backend_extra_options=xla_cpu_disable_new_fusion_emitters=true --xla_cpu_parallel_codegen_split_count=1"
)
gc.set_threshold(100_000)  # Tracing makes many objects that stay in JAX's caches, and each collection walks them all.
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
