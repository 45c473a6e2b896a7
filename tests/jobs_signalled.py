"""`SIGNAL FUNCTION TEXT N FLAGS...` trains, and signals its own process group before the Nth call with TEXT in it."""

import itertools
import os
import pkgutil
import signal
import sys

from gnnattn.experiments import cli

if __name__ == "__main__":
    name, function, text, nth, *flags = sys.argv[1:]
    owner, attribute = function.rsplit(".", 1)
    original, calls = pkgutil.resolve_name(function), itertools.count(1)

    def signalled(*arguments, **options):
        paths = [str(argument) for argument in arguments if isinstance(argument, str | os.PathLike)]
        if text in " ".join(paths) and next(calls) == int(nth):
            os.killpg(0, signal.Signals[name])
        return original(*arguments, **options)

    setattr(pkgutil.resolve_name(owner), attribute, signalled)
    cli.run("train", flags)
