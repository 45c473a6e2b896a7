"""Outputs that are streams are added to, never replaced, and get each line once."""

import concurrent.futures
import os
import subprocess
import sys

import pytest

from gnnattn.runtime import files
from gnnattn.runtime.errors import InputError

WRITER = """
import sys
from gnnattn.runtime import files
for path in sys.argv[1:]:
    print("before")
    files.check_output(path)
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
        with files.growing_csv(f"/dev/fd/{log.fileno()}", ["n"]) as add:
            add({"n": 1})
            add({"n": 2})
        log.write(b"later\n")
    assert (tmp_path / "log").read_text() == "earlier\nn\n1\n2\nlater\n"


def test_a_descriptor_that_is_closed_or_for_reading_is_refused(tmp_path):
    (tmp_path / "input").write_text("kept")
    with open(tmp_path / "input") as file:
        path = f"/dev/fd/{file.fileno()}"
        with pytest.raises(InputError, match="reading only"):
            files.check_output(path)
        with pytest.raises(InputError, match="cannot write"):
            files.write_atomically(path, "new")
    with pytest.raises(InputError, match="cannot write"):
        files.check_output(path)
    assert (tmp_path / "input").read_text() == "kept"


def test_a_growing_table_is_one_text_in_a_pipe_and_always_whole_in_a_file(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        with files.growing_csv(pipe, ["n"]) as to_pipe, files.growing_csv(tmp_path / "file", ["n"]) as to_file:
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
