"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """Bad input. The message names the file or setting and the cause; binaries print it and exit 2."""


class TrainingStopped(RuntimeError):
    """Training ended early, on a signal or a loss that is not finite. Binaries exit with `status`."""

    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status
