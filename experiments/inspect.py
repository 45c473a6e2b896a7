"""Starts `gnnattn inspect`, which is in inspection.py.

Running any file of this folder puts the folder first on the path, so that this one is found in place of Python's own
`inspect`. It then hands over to that.
"""

import importlib.util
import os
import sys
import sysconfig

if __name__ == "inspect":
    spec = importlib.util.spec_from_file_location(__name__, os.path.join(sysconfig.get_path("stdlib"), "inspect.py"))
    assert spec and spec.loader
    sys.modules[__name__] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[__name__])
elif __name__ == "__main__":
    from gnnattn.experiments import cli

    cli.run("inspect")
