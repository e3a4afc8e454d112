"""What machines and sandboxes have in common."""

import json
import logging
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from kvmcore import _native
from kvmcore._errors import Error, InvalidArgumentError, StoppedError
from kvmcore._operation import Operation
from kvmcore._options import Path, Size, options, size

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MAX_CHILDREN = 1024
_families = threading.RLock()  # Guards who closes with whom, and who is closed.
_log = logging.getLogger("kvmcore")


def call(
    handle: _native.Handle,
    method: Callable[Concatenate[_native.Handle, _P], _R],
    *args: _P.args,
    **kwargs: _P.kwargs,
) -> _R:
    """Calls a method of the handle, and then logs what its machine has warned of."""
    try:
        return method(handle, *args, **kwargs)
    finally:
        log_warnings(handle)


def log_warnings(handle: _native.Handle) -> None:
    try:
        lines = handle.take_warnings()
    except Error:  # It has been closed.
        return
    for line in lines.decode(errors="replace").splitlines():
        _log.warning("%s", line)


class Guest:
    """It is closed by ``close``, by the end of a ``with`` block, or once nothing refers to it."""

    def __init__(self, handle: _native.Handle) -> None:
        self._handle = handle
        self._descendants: weakref.WeakSet[Guest] = weakref.WeakSet()  # Those that close with it.
        self._closers = [self._descendants]  # That set of its own, and of each that closes it.
        self._is_closed = False
        log_warnings(handle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close.aio()

    @Operation
    def close(self) -> None:
        """Stops the guest and its children as a power cut would, and frees all that they have."""
        self._close()

    @Operation
    def save(
        self, directory: Path, *, live: bool = False, diff: bool = False, with_disks: bool = False
    ) -> None:
        """Writes a snapshot, and lets the guest go on.

        ``live`` copies while the guest runs, ``diff`` only what has changed since its last save
        or restore, and ``with_disks`` the images too, so that a restore needs nothing else.
        """
        how = options(live=live, diff=diff, with_disks=with_disks)
        call(self._handle, _native.Handle.save, os.fsencode(directory), how)

    @Operation
    def pause(self) -> None:
        """Holds the guest's CPUs until ``resume``."""
        call(self._handle, _native.Handle.pause)

    @Operation
    def resume(self) -> None:
        """Lets a paused guest go on."""
        call(self._handle, _native.Handle.resume)

    @Operation
    def set_memory_limit(self, limit: Size) -> None:
        """Changes the limit of a guest that was given one."""
        call(self._handle, _native.Handle.update, options(memory_limit=str(size(limit))))

    @Operation
    def counters(self) -> dict[str, Any]:
        """Returns what ``vmm ctl stats --json`` prints."""
        counters: dict[str, Any] = json.loads(call(self._handle, _native.Handle.counters))
        return counters

    def _fork(self, count: int, independent: bool, how: _native.Options) -> list[Self]:
        if not 1 <= count <= _MAX_CHILDREN:
            raise InvalidArgumentError(f"a fork makes 1 to {_MAX_CHILDREN} children, not {count}")
        handles = call(self._handle, _native.Handle.fork, count, how)
        children = [type(self)(handle) for handle in handles]
        if independent or self._adopt(children):
            return children
        for child in children:
            child._close()
        raise StoppedError("the machine has been closed")

    def _adopt(self, children: list[Self]) -> bool:
        """False if another thread has closed this guest meanwhile."""
        with _families:
            for descendants in self._closers:
                descendants.update(children)
            for child in children:
                child._closers += self._closers
            return not self._is_closed

    def _close(self) -> None:
        with _families:
            family = [self, *self._descendants]
            for guest in family:
                guest._is_closed = True
        for guest in family:
            log_warnings(guest._handle)
            guest._handle.close()
