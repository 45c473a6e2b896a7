"""`jax.jit` with the compiler options that suit many small operations."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable
from typing import Any

import jax

# XLA hands products and reductions to the YNNPACK library. For reductions its cost per call outweighs its gain at our
# sizes, and so does that of Eigen's thread pool.
_CPU_OPTIONS: dict[str, Any] = {
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    "xla_cpu_multi_thread_eigen": False,
}
_shapes_only = contextvars.ContextVar("shapes_only", default=False)


def for_accelerator() -> bool:
    """Whether to trace the forms that suit a GPU or a TPU. They give the same results, up to rounding."""
    return not _shapes_only.get() and jax.default_backend() != "cpu"


def eval_shape(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.eval_shape` that starts no device, which another process may need."""
    token = _shapes_only.set(True)
    try:
        return jax.eval_shape(function, *arguments)
    finally:
        _shapes_only.reset(token)


@functools.cache
def _options() -> dict[str, Any] | None:
    if jax.default_backend() != "cpu":
        return None
    try:
        jax.jit(lambda: 0, compiler_options=_CPU_OPTIONS).lower().compile()
    except jax.errors.JaxRuntimeError:  # The option is experimental, and another XLA may not know it.
        return None
    return _CPU_OPTIONS


def jit(**arguments: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator for top-level functions only. It touches no device before the first call."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        jitted = functools.cache(lambda: jax.jit(function, compiler_options=_options(), **arguments))
        return functools.wraps(function)(lambda *inputs: jitted()(*inputs))

    return decorate
