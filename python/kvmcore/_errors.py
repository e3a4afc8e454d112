"""The exceptions. Where Python has one for the same cause, ours is also that."""

from kvmcore._result import Result


class Error(Exception):
    """The base of them all. Its message names the thing, the cause and the cure."""


class InvalidArgumentError(Error, ValueError):
    """The call was wrong."""


class NotFoundError(Error, FileNotFoundError):
    """A file, a program, an image or a snapshot is not there."""


class PermissionDeniedError(Error, PermissionError):
    """The host or the guest does not allow it."""


class TimedOutError(Error, TimeoutError):
    """The guest or a store has not answered in time."""


class ExhaustedError(Error):
    """There is too little memory, room on a disk or descriptors, or a stated limit is passed."""


class DamagedError(Error):
    """A snapshot, an image or a store is damaged."""


class StoppedError(Error):
    """The guest has stopped, or has been closed."""


class CommandError(Error):
    """A command has failed. ``result`` has its status and what it wrote."""

    def __init__(self, message: str, result: Result) -> None:
        super().__init__(message)
        self.result = result

    def __reduce__(self) -> tuple[type["CommandError"], tuple[str, Result]]:
        return type(self), (str(self), self.result)


class CommandTimeoutError(CommandError, TimedOutError):
    """A command has run out of time, and has been killed."""


# By `kvmcore_code`.
_CLASSES: dict[int, type[Error]] = {
    3: InvalidArgumentError,
    4: TimedOutError,
    5: NotFoundError,
    6: PermissionDeniedError,
    7: ExhaustedError,
    8: DamagedError,
    9: StoppedError,
}


def error_for(code: int, message: bytes) -> Error:
    """The native module raises what this returns."""
    return _CLASSES.get(code, Error)(message.decode(errors="replace"))
