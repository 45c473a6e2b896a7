"""Calling a function in another process, under a time limit and a memory limit.

Compiled code may hold the GIL or take any memory, so only a process can be stopped from outside. Workers are plain
subprocesses and not `multiprocessing` children: they never import the caller's main module, so scripts need no guard.

Memory is read 20 times a second. A worker's subprocesses and temporary files end with it, even if its caller is killed.
"""

from __future__ import annotations

import contextlib
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from multiprocessing import connection
from typing import Any, NamedTuple

from gnnattn.runtime import plugins
from gnnattn.runtime.errors import InputError

MEMORY_LIMIT = 8192  # Megabytes: the default for one problem.
ON_CPU = {"JAX_PLATFORMS": "cpu"}  # A worker's default. An accelerator is the trainer's, and a TPU serves only one.
_POLL_SECONDS = 0.05
_NEWS, _RESULT, _BAD_INPUT, _FAILURE = "news", "result", "bad input", "failure"  # The kinds of a worker's messages.
# Waits for its input to close, which happens however the caller ends, then removes all that a worker has started.
_JANITOR = 'trap "" HUP INT TERM; read -r line; kill -s KILL -- "-$1" 2>/dev/null; rm -rf -- "$2"'


class WorkerFailed(Exception):
    """A call gave no result. `status` is `time_limit`, `memory_limit` or `crashed`."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class _Running(NamedTuple):
    process: subprocess.Popen[bytes]
    janitor: subprocess.Popen[bytes]
    pipe: connection.Connection


class Worker:
    """One process, started when it is needed, reused while it behaves, and killed on leaving the `with` block.

    It has its own process group, so Ctrl-C reaches the caller alone. Its subprocesses and temporary files end with it.
    """

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._running: _Running | None = None
        self._interrupted = False

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_running(self) -> bool:
        return self._running is not None

    @property
    def megabytes(self) -> float:
        """The resident memory of its process, or 0 if it has none."""
        import psutil

        with contextlib.suppress(psutil.NoSuchProcess):
            if self._running:
                return psutil.Process(self._running.process.pid).memory_info().rss / 2**20
        return 0.0

    def interrupt(self) -> None:
        """Makes the call that another thread waits for fail, and any later one."""
        self._interrupted = True

    def close(self) -> None:
        if self._running:
            (process, janitor, pipe) = self._running
            self._running = None
            janitor.communicate()
            process.kill()
            process.wait()
            pipe.close()

    def _start(self) -> _Running:
        ours, theirs = connection.Pipe()
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, **ON_CPU, **self._environment}
        environment.update(plugins.environment())
        environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        environment["TMPDIR"] = scratch = tempfile.mkdtemp(prefix="gnnattn-")
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                env=environment,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
            )
        command = ["/bin/sh", "-c", _JANITOR, "janitor", str(process.pid), scratch]
        return _Running(process, subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True), ours)

    def call(
        self,
        function: Callable[..., Any],
        *,
        seconds: float = math.inf,
        megabytes: float = math.inf,
        listener: Callable[[Any], None] | None = None,
    ) -> Any:
        """Returns `function()`.

        Args:
          function: what to call in the worker.
          seconds: they cover starting the process, if that is needed.
          megabytes: of resident memory.
          listener: with one, `function` gets one argument: a function that passes a value to `listener`, here.

        Raises:
          InputError: if the function raised it.
          WorkerFailed: on any other exception, on a crash, or past a limit.
        """
        deadline = time.monotonic() + seconds
        process, _, pipe = self._running = self._running or self._start()
        import cloudpickle  # A worker needs neither, and the caller loads them while its worker starts.
        import psutil

        try:
            watched = psutil.Process(process.pid)
            pipe.send_bytes(cloudpickle.dumps((function, listener is not None)))
            while (answer := _answer(pipe, listener)) is None:
                if self._interrupted or time.monotonic() > deadline:
                    raise WorkerFailed("time_limit", "over the time limit")
                if watched.memory_info().rss > megabytes * 2**20:
                    raise WorkerFailed("memory_limit", f"over the memory limit of {megabytes:g} MB")
        except (EOFError, OSError, psutil.NoSuchProcess):
            self.close()
            raise WorkerFailed("crashed", _ending(process.returncode)) from None
        except BaseException:
            self.close()
            raise
        kind, value = answer
        if kind == _BAD_INPUT:
            raise value
        if kind == _FAILURE:
            self.close()
            raise WorkerFailed(*value)
        return value


def _answer(pipe: connection.Connection, listener: Callable[[Any], None] | None) -> tuple[str, Any] | None:
    """Waits briefly for the message that ends a call. The news before it goes to `listener`."""
    wait = _POLL_SECONDS
    while pipe.poll(wait):
        kind, value = pipe.recv()
        if kind != _NEWS:
            return kind, value
        if listener:
            listener(value)
        wait = 0.0
    return None


def failure_of(error: Exception) -> WorkerFailed:
    """How an exception is reported."""
    if isinstance(error, MemoryError):
        return WorkerFailed("memory_limit", "out of memory")
    return WorkerFailed("crashed", f"{type(error).__name__}: {error}".removesuffix(": "))


def _ending(status: int) -> str:
    if status < 0:
        return f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"its process ended with status {status}"


def _serve(pipe: connection.Connection) -> None:
    logging.basicConfig(format="%(message)s")

    def tell(news: Any) -> None:
        pipe.send((_NEWS, news))

    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = pipe.recv_bytes()
            try:
                function, has_listener = pickle.loads(request)
                pipe.send((_RESULT, function(tell) if has_listener else function()))
            except InputError as error:
                pipe.send((_BAD_INPUT, error))
            except Exception as error:
                failure = failure_of(error)
                pipe.send((_FAILURE, (failure.status, str(failure))))


if __name__ == "__main__":
    _serve(connection.Connection(int(sys.argv[1])))
