"""A plugin that serves fake:// from the folder $FAKE_BUCKETS. Like a bucket, it has whole objects and nothing else.

It is not named gs://, so that a process without the plugin fails and does not turn to the real service.
"""

import os
import pathlib
import urllib.parse
import uuid

import fsspec


def objects():
    """The files that hold the objects, by their names."""
    folder = pathlib.Path(os.environ["FAKE_BUCKETS"])
    return {urllib.parse.unquote(path.name): path for path in folder.iterdir() if not path.name.startswith("~")}


def _file(name):
    return pathlib.Path(os.environ["FAKE_BUCKETS"], urllib.parse.quote(name, safe=""))


class FakeBucket(fsspec.AbstractFileSystem):
    protocol = "fake"

    def find(self, path):
        return sorted(name for name in objects() if name.startswith(f"{path}/"))

    def isfile(self, path):
        return _file(path).exists()

    def cat_file(self, path):
        return _file(path).read_bytes()

    def pipe_file(self, path, value):
        if path.startswith("forbidden/"):
            raise OSError("Forbidden: no storage.objects.create access")
        (upload := _file(f"~{uuid.uuid4()}")).write_bytes(value)
        upload.replace(_file(path))

    def rm_file(self, path):
        _file(path).unlink()


fsspec.register_implementation("fake", FakeBucket, clobber=True)
