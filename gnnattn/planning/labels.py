"""Another home of `Labels`, from which released programs import it."""

from gnnattn.labelling.labels import Labels

__all__ = ["Labels"]
