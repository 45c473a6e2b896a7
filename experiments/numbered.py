"""The numbered files of the IPC learning track: PREFIX.1, PREFIX.2 and so on."""

import glob
import os


def last(prefix: str) -> int:
    """The largest N for which the file `prefix.N` exists, or 0."""
    ends = (path.rpartition(".")[2] for path in glob.glob(glob.escape(prefix) + ".*"))
    return max((int(end) for end in ends if end.isdecimal() and os.path.exists(f"{prefix}.{end}")), default=0)


def following(prefix: str) -> str:
    """The name of the next file to write."""
    return f"{prefix}.{last(prefix) + 1}"
