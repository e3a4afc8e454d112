"""Turns Python's values into the options of the C API."""

import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias, runtime_checkable

from kvmcore import _native, _vmm
from kvmcore._errors import InvalidArgumentError
from kvmcore._operation import options_of_this_call

Path: TypeAlias = str | os.PathLike[str]
Size: TypeAlias = str | int
"""Such as "2G", or a number of bytes."""


@runtime_checkable
class File(Protocol):
    """An open file, pipe or socket."""

    def fileno(self) -> int: ...


_Value: TypeAlias = Path | bool | int | File | Sequence[str] | None


def options(**values: _Value) -> _native.Options:
    """A name has underscores for its hyphens, and None leaves it out."""
    made = options_of_this_call()
    for key, value in values.items():
        name = key.replace("_", "-")
        if isinstance(value, str | bytes | os.PathLike):
            made.add(name, os.fsencode(value))
        elif isinstance(value, int):
            made.add(name, str(value).encode())
        elif isinstance(value, File):
            made.add_descriptor(name, _descriptor_of(value, key))
        elif isinstance(value, Sequence):
            for item in value:
                made.add(name, os.fsencode(item))
        elif value is not None:
            raise TypeError(f"{key} cannot be a {type(value).__name__}")
    return made


def _descriptor_of(file: File, role: str) -> int:
    try:
        if isinstance(file, io.IOBase):
            file.flush()  # What it holds comes before what the guest will write.
        return file.fileno()
    except ValueError as error:
        raise InvalidArgumentError(f"the file for {role} is closed or has no descriptor") from error


def size(value: Size | None) -> str | None:
    return f"{value}B" if isinstance(value, int | float) else value


def seconds(value: float | None) -> str | None:
    if value is None:
        return None
    if not 0 <= value < math.inf:
        raise InvalidArgumentError(f"a timeout is a number of seconds, or None, and not {value}")
    return f"{max(math.ceil(value * 1000), 1)}ms"  # For a command, zero would mean no timeout.


def variables(env: Mapping[str, str] | None) -> list[str]:
    for name in env or {}:
        if not name or "=" in name:
            raise InvalidArgumentError(f"{name!r} is not the name of a variable")
    return [f"{name}={value}" for name, value in (env or {}).items()]


def words(command: str | Iterable[Path]) -> list[bytes]:
    """One string is for the guest's shell."""
    arguments = ["/bin/sh", "-c", command] if isinstance(command, str) else command
    return [os.fsencode(argument) for argument in arguments]


def as_bytes(data: str | bytes) -> bytes:
    return data.encode() if isinstance(data, str) else bytes(memoryview(data))


def program(in_process: bool) -> Path | None:
    return None if in_process else _vmm.PROGRAM
