"""An import path of release 0.1.0. The code is in `gnnattn.inference` and `gnnattn.analysis`."""
