"""Refusing an output before any long work: one that cannot be written, or that would destroy something."""

from __future__ import annotations

import fcntl
import os
import pathlib

from gnnattn.runtime import files, streams, workdir
from gnnattn.runtime.errors import InputError, writing


def check(path: files.PathLike, *inputs: files.PathLike) -> None:
    """Refuses a file for a plan, a table or a picture that cannot be written, or that `check_harmless` refuses."""
    if os.path.isdir(files.local(path)):
        raise InputError(f"{path}: cannot write: it is a folder")
    check_harmless(path, *inputs)
    if (descriptor := streams.descriptor(path)) is not None:
        with writing(path):
            if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                raise InputError(f"{path}: cannot write: it is open for reading only")
    elif not os.access(files.make_folder(pathlib.Path(path).parent), os.W_OK) and not os.path.exists(path):
        raise InputError(f"{path}: cannot write: its folder is read-only")


def check_harmless(path: files.PathLike, *inputs: files.PathLike) -> None:
    """Refuses one of the inputs, any model or dataset, and the files of any run, under whatever name."""
    if os.path.exists(path) and any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
        raise InputError(f"{path}: this is one of the inputs, and would be overwritten")
    files.refuse_archive(path)
    target = pathlib.Path(os.path.realpath(path))
    for folder in map(workdir.WorkFolder, target.parents):
        if folder.is_run and folder.owns(target):
            raise InputError(f"{path}: this name belongs to the run in {folder}; choose another")
