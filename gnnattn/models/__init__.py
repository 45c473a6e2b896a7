"""The one frame that every model is a setting of, its presets and its file format."""

import lazy_loader

__getattr__, _, _ = lazy_loader.attach(__name__, ["equivalences"])  # For `gnnattn.equivalences`.
