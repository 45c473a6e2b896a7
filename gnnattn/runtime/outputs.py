"""Refusing an output before any long work: one that cannot be written, or that would destroy something."""

from __future__ import annotations

import fcntl
import os
import pathlib
from collections.abc import Iterable

from gnnattn.runtime import files, streams, workdir
from gnnattn.runtime.errors import InputError, writing


def check(path: files.PathLike, *inputs: files.PathLike) -> None:
    """Refuses a file for a plan, a table or a picture that cannot be written, or that `check_harmless` refuses."""
    _check_writable(path)
    check_harmless(path, *inputs)


def check_model(path: files.PathLike, *inputs: files.PathLike, replacing: files.PathLike | None) -> None:
    """`check` for a new model, which may take the place of the one that it learns on from, but of no other."""
    _check_writable(path)
    if replacing is not None and _is_among(path, [replacing]):
        _refuse_files_of_runs(path)
    else:
        check_harmless(path, *inputs)


def _check_writable(path: files.PathLike) -> None:
    if os.path.isdir(files.local(path)):
        raise InputError(f"{path}: cannot write: it is a folder")
    if (descriptor := streams.descriptor(path)) is not None:
        with writing(path):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise InputError(f"{path}: cannot write: it is open for reading only")
    elif not os.access(files.make_folder(pathlib.Path(path).parent), os.W_OK) and not os.path.exists(path):
        raise InputError(f"{path}: cannot write: its folder is read-only")


def check_harmless(path: files.PathLike, *inputs: files.PathLike) -> None:
    """Refuses one of the inputs, any model or dataset, and the files of any run, under whatever name."""
    if _is_among(path, inputs):
        raise InputError(f"{path}: this is one of the inputs, and would be overwritten")
    files.refuse_archive(path)
    _refuse_files_of_runs(path)


def _is_among(path: files.PathLike, others: Iterable[files.PathLike]) -> bool:
    return os.path.exists(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in others)


def _refuse_files_of_runs(path: files.PathLike) -> None:
    target = pathlib.Path(os.path.realpath(path))
    for folder in map(workdir.WorkFolder, target.parents):
        if folder.is_run and folder.owns(target):
            raise InputError(f"{path}: this name belongs to the run in {folder}; choose another")
