"""Checkpoints, through orbax. Each is a folder that is renamed into place when it is whole.

`arrays/` is a tree in zarr. It has `weights`, their average `best`, and `acting`, which the actors have, each all the
parameters as one vector. The optimiser's state is `adam_count`, `adam_mean`, `adam_square`, `soap_covariances` and
`soap_bases`, or with the user's own, `optimizer_N` for each leaf. `checkpoint.json` has the version, a CRC-32 of the
arrays and the record, and the `Record`.

Samples and noise are functions of the seed and the step, so no random state is stored. Nothing names a device or a
path. In a bucket, `checkpoint.json` is uploaded last, and a checkpoint without it is ignored.
"""

from __future__ import annotations

import json
import logging
import os
import pathlib
import re
import shutil
import zlib
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from gnnattn.runtime import archive, files
from gnnattn.runtime.errors import InputError

FORMAT_VERSION = 4
_KEPT = 2
_STEP = re.compile("[1-9][0-9]*")
_HEADER = "checkpoint.json"
_log = logging.getLogger("gnnattn")


def _is_news(entry: logging.LogRecord) -> bool:
    """orbax warns at every save that it has no OCDBT files to merge, which is as intended."""
    return "Skipping merge of OCDBT" not in str(entry.msg)


def _checkpointer() -> Any:
    """The arrays are replicated and on the host, so each process uses orbax as if it were alone."""
    import orbax.checkpoint as ocp  # It takes a second to import, and only training needs it.

    logging.getLogger("absl").addFilter(_is_news)
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix=str(me))
    # OCDBT, the default store, has random file names. Plain zarr gives equal arrays equal files.
    handler = ocp.PyTreeCheckpointHandler(use_ocdbt=False, multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def _checksum(arrays: Mapping[str, np.ndarray], record: Any) -> int:
    return zlib.crc32(json.dumps(record).encode(), archive.checksum(arrays))


def steps(folder: pathlib.Path) -> list[int]:
    """The steps that have a checkpoint, newest first."""
    return sorted((int(path.name) for path in folder.glob("*") if _STEP.fullmatch(path.name)), reverse=True)


def save(folder: pathlib.Path, step: int, arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> None:
    """Writes `folder/step`, then removes all but the last two checkpoints up to it."""
    partial = files.make_folder(folder).resolve() / "partial"
    try:
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        with _checkpointer() as checkpointer:
            checkpointer.save(partial / "arrays", dict(arrays))
        (partial / "arrays" / "_CHECKPOINT_METADATA").unlink(missing_ok=True)  # Optional, and holds the time.
        for marker in partial.glob("arrays/commit_success.txt"):  # Only its presence counts, and it holds the path.
            marker.write_bytes(b"")
        header = {"format_version": FORMAT_VERSION, "crc32": _checksum(arrays, record), "record": record}
        files.write_atomically(partial / _HEADER, json.dumps(header))
        _remove(folder / str(step))
        os.rename(partial, folder / str(step))
    except Exception as error:  # A full disk comes as an OSError, a ValueError or a plain Exception.
        raise InputError(f"{folder}: cannot write the checkpoint of step {step}: {error}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    tidy(folder, step)


def tidy(folder: pathlib.Path, step: int, kept: int = _KEPT) -> None:
    """Leaves only the last `kept` checkpoints up to `step`, the newest whole one."""
    wanted = [found for found in steps(folder) if found <= step][:kept]
    for other in set(steps(folder)) - set(wanted):
        _remove(folder / str(other))
    for leftover in ("partial", "removed"):
        shutil.rmtree(folder / leftover, ignore_errors=True)


def _remove(path: pathlib.Path) -> None:
    """Renames first, so that a kill never leaves half a checkpoint under a checkpoint's name."""
    if path.exists():
        doomed = path.with_name("removed")
        shutil.rmtree(doomed, ignore_errors=True)
        os.rename(path, doomed)
        shutil.rmtree(doomed)


def _read_arrays(folder: pathlib.Path) -> dict[str, np.ndarray]:
    """One at a time. orbax reads all at once, and if one is damaged, the reads that it abandons print tracebacks."""
    import tensorstore

    arrays = {}
    for description in sorted(folder.glob("*/.zarray")):
        location = {"driver": "file", "path": str(description.parent)}
        stored = tensorstore.open({"driver": "zarr", "kvstore": location}, read=True).result()
        arrays[description.parent.name] = stored.read().result()
    return arrays


def load(path: pathlib.Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    """One checkpoint's arrays and record, or None if it is damaged. One from a newer release is an error."""
    try:
        header = json.loads((path / _HEADER).read_text())
        version = int(header["format_version"])
        record = header["record"]
        checksum = header["crc32"]
    except (OSError, ValueError, KeyError, TypeError):
        return None
    archive.check_version(path, "checkpoint", version, FORMAT_VERSION)
    try:
        arrays = _read_arrays(path.resolve() / "arrays")
    except Exception:  # tensorstore raises many types, plain Exception among them.
        return None
    return (arrays, record) if checksum == _checksum(arrays, record) else None


def load_newest(folder: pathlib.Path) -> tuple[dict[str, np.ndarray], dict[str, Any]] | None:
    """The newest whole checkpoint, or None if there are none at all."""
    found = steps(folder)
    for step in found:
        if loaded := load(folder / str(step)):
            return loaded
        _log.warning(f"warning: the checkpoint {folder / str(step)} is damaged; falling back to the one before")
    if found:
        raise InputError(f"{folder}: every checkpoint is damaged; remove this folder to train again from the start")
    return None
