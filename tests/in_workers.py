"""Changing a function in worker processes, which a monkeypatch does not reach."""


def patch(monkeypatch, folder, function, expression):
    """From now on, a new worker's `function` gives `expression`, which may use `args`, `kwargs` and `original`."""
    lines = [
        f"import os, pathlib, time, {function.rpartition('.')[0]}",
        f"original = {function}",
        f"{function} = lambda *args, **kwargs: ({expression})",
    ]
    (folder / "sitecustomize.py").write_text("\n".join(lines))
    monkeypatch.syspath_prepend(folder)  # Workers get this path, and Python imports that file when it starts.
