"""Calling a function in another process, under a time limit and a memory limit.

pymimir holds the GIL while it works, so only a process can be stopped from outside. Workers are plain subprocesses
and not `multiprocessing` children: they never import the caller's main module, so scripts need no guard.
"""

from __future__ import annotations

import contextlib
import ctypes
import logging
import math
import os
import pickle
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Mapping
from multiprocessing import connection
from typing import Any

import cloudpickle
import psutil

from gnnattn.planning.errors import InputError

_POLL_SECONDS = 0.05
_PR_SET_PDEATHSIG = 1


class WorkerFailed(Exception):
    """A call gave no result. `status` is `time_limit`, `memory_limit` or `crashed`."""

    def __init__(self, status: str, detail: str) -> None:
        super().__init__(detail)
        self.status = status


class Worker:
    """One process, started when it is needed, reused while it behaves, and killed on leaving the `with` block."""

    def __init__(self, environment: Mapping[str, str] | None = None) -> None:
        self._environment = environment or {}
        self._running: tuple[subprocess.Popen[bytes], connection.Connection] | None = None

    def __enter__(self) -> Worker:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._running:
            process, pipe = self._running
            self._running = None
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
            process.kill()
            process.wait()
            pipe.close()

    def _start(self) -> tuple[subprocess.Popen[bytes], connection.Connection]:
        ours, theirs = connection.Pipe()
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ, **self._environment}
        environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, str(theirs.fileno())]
            process = subprocess.Popen(command, pass_fds=[theirs.fileno()], env=environment, stdin=subprocess.DEVNULL)
        return process, ours

    def call(self, function: Callable[[], Any], *, seconds: float = math.inf, megabytes: float = math.inf) -> Any:
        """Returns `function()`. The clock covers starting the process, if that is needed; memory is resident memory.

        Raises:
          InputError: if the function raised it.
          WorkerFailed: on any other exception, on a crash, or past a limit.
        """
        deadline = time.monotonic() + seconds
        process, pipe = self._running = self._running or self._start()
        try:
            watched = psutil.Process(process.pid)
            pipe.send_bytes(cloudpickle.dumps(function))
            while not pipe.poll(_POLL_SECONDS):
                if time.monotonic() > deadline:
                    raise WorkerFailed("time_limit", "over the time limit")
                if watched.memory_info().rss > megabytes * 2**20:
                    raise WorkerFailed("memory_limit", f"over the memory limit of {megabytes:g} MB")
            result, error = pipe.recv()
        except (EOFError, OSError, psutil.NoSuchProcess):
            self.close()
            raise WorkerFailed("crashed", f"its process ended with status {process.returncode}") from None
        except BaseException:
            self.close()
            raise
        if isinstance(error, InputError):
            raise error
        if error:
            self.close()
            raise WorkerFailed(*error)
        return result


def die_with_parent() -> None:
    """On Linux, has this process killed when the one that started it ends, however it ends."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _serve(pipe: connection.Connection) -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C means.
    logging.basicConfig(format="%(message)s")
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            request = pipe.recv_bytes()
            try:
                pipe.send((pickle.loads(request)(), None))
            except InputError as error:
                pipe.send((None, error))
            except MemoryError:
                pipe.send((None, ("memory_limit", "out of memory")))
            except Exception as error:
                pipe.send((None, ("crashed", traceback.format_exception_only(error)[-1].strip())))


if __name__ == "__main__":
    _serve(connection.Connection(int(sys.argv[1])))
