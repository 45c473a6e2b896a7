"""The one exception that means "the user's input is at fault"."""


class InputError(ValueError):
    """Bad input. The message names the file or setting and the cause; binaries print it and exit 2."""
