"""Sandboxes and virtual machines on KVM that can be forked, saved and restored.

Each call that can wait has a form for asyncio, as in ``await box.exec.aio(["true"])``.
"""

from kvmcore import _native
from kvmcore._errors import (
    CommandError,
    CommandTimeoutError,
    DamagedError,
    Error,
    ExhaustedError,
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    StoppedError,
    TimedOutError,
)
from kvmcore._files import Files
from kvmcore._machine import End, Machine
from kvmcore._result import Result
from kvmcore._sandbox import Sandbox
from kvmcore._store import push

__version__ = _native.version()
__all__ = [
    "CommandError",
    "CommandTimeoutError",
    "DamagedError",
    "End",
    "Error",
    "ExhaustedError",
    "Files",
    "InvalidArgumentError",
    "Machine",
    "NotFoundError",
    "PermissionDeniedError",
    "Result",
    "Sandbox",
    "StoppedError",
    "TimedOutError",
    "push",
]
