"""Outputs that are streams are added to, never replaced, and get each line once. Files are replaced with care."""

import concurrent.futures
import os
import stat
import subprocess
import sys

import numpy as np
import pytest

from gnnattn.runtime import archive, csv_files, files, outputs
from gnnattn.runtime.errors import InputError

WRITER = """
import sys
from gnnattn.runtime import files, outputs
for path in sys.argv[1:]:
    print("before")
    outputs.check(path)
    files.write_atomically(path, path + "\\n")
print("after")
"""
NAMES = ["/dev/stdout", "/dev/stderr", "/dev/fd/1", "link", "folder/2", "log"]
NAMES += ["/proc/self/fd/1", "/proc/thread-self/fd/2"] * os.path.isdir("/proc/self")


@pytest.mark.parametrize("mode, kept", [("a", ["earlier"]), ("w", [])])
def test_a_redirected_stream_loses_nothing_and_keeps_its_order(tmp_path, mode, kept):
    (tmp_path / "log").write_text("earlier\n")
    (tmp_path / "link").symlink_to("second")
    (tmp_path / "second").symlink_to("/dev/stdout")
    (tmp_path / "folder").symlink_to("/dev/fd")
    with open(tmp_path / "log", mode) as log:
        subprocess.run([sys.executable, "-c", WRITER, *NAMES], cwd=tmp_path, stdout=log, stderr=log, check=True)
    lines = [line for name in NAMES for line in ("before", name)]
    assert (tmp_path / "log").read_text().splitlines() == [*kept, *lines, "after"]


def test_any_descriptor_is_written_where_it_stands(tmp_path):
    with open(tmp_path / "log", "wb", buffering=0) as log:
        log.write(b"earlier\n")
        with csv_files.growing(f"/dev/fd/{log.fileno()}", ["n"]) as add:
            add({"n": 1})
            add({"n": 2})
        log.write(b"later\n")
    assert (tmp_path / "log").read_text() == "earlier\nn\n1\n2\nlater\n"


def test_a_descriptor_that_is_closed_or_for_reading_is_refused(tmp_path):
    (tmp_path / "input").write_text("kept")
    with open(tmp_path / "input") as file:
        path = f"/dev/fd/{file.fileno()}"
        with pytest.raises(InputError, match="reading only"):
            outputs.check(path)
        with pytest.raises(InputError, match="cannot write"):
            files.write_atomically(path, "new")
    with pytest.raises(InputError, match="cannot write"):
        outputs.check(path)
    assert (tmp_path / "input").read_text() == "kept"


def test_a_growing_table_is_one_text_in_a_pipe_and_always_whole_in_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        with csv_files.growing(pipe, ["n"]) as to_pipe, csv_files.growing(tmp_path / "file", ["n"]) as to_file:
            for n, text in [(1, "n\n1\n"), (2, "n\n1\n2\n")]:
                to_pipe({"n": n})
                to_file({"n": n})
                assert (tmp_path / "file").read_text() == text
    assert read.result() == text and pipe.is_fifo()


def test_a_link_to_a_plain_file_is_followed_and_that_file_replaced(tmp_path):
    (tmp_path / "file").write_text("old")
    (tmp_path / "link").symlink_to("file")
    files.write_atomically(tmp_path / "link", "new")
    assert (tmp_path / "file").read_text() == "new" and (tmp_path / "link").is_symlink()


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444])
def test_a_replaced_file_keeps_its_mode(tmp_path, mode):
    (path := tmp_path / "file").write_text("old")
    path.chmod(mode)
    files.write_atomically(path, "new")
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_only_an_archive_replaces_a_model(tmp_path):
    for version in (1, 2):
        archive.write(path := tmp_path / "model", "model", version, {}, {"x": np.ones(2)})
    with pytest.raises(InputError, match="model: this is a model"):
        csv_files.write(path, ["n"], [])
    assert archive.read(path, "model", 2)[0]["format_version"] == 2
