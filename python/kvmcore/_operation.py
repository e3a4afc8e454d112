"""Gives a function that blocks an answer to Ctrl-C, and a form for asyncio.

Both run it on a thread of its own, and cancel the options that it has made. They then wait for it,
so that nothing goes on behind the caller's back.
"""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from kvmcore import _native

_P = ParamSpec("_P")
_Rest = ParamSpec("_Rest")
_R = TypeVar("_R")
_Instance = TypeVar("_Instance")


class _Worker(threading.Thread, Generic[_R]):
    def __init__(self, work: Callable[[], _R]) -> None:
        super().__init__(name="kvmcore", daemon=True)
        self.options = _native.Options()
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()
        self._work = work
        self._results: list[_R] = []
        self._errors: list[BaseException] = []

    def run(self) -> None:
        try:
            self._results.append(self._work())
        except BaseException as error:
            self._errors.append(error)
        self.done.set_result(None)

    def take_result(self) -> _R:
        """Keeps nothing, so that a machine that nobody takes is closed at once."""
        self.join()
        del self._work, self.options
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()

    def discard_result(self) -> None:
        with contextlib.suppress(Exception):
            self.take_result()


def options_of_this_call() -> _native.Options:
    """Empty options, which are cancelled if the operation that asks for them is."""
    thread = threading.current_thread()
    return thread.options if isinstance(thread, _Worker) else _native.Options()


class Operation(Generic[_P, _R]):
    """A decorator for a function or a method that makes one call with those options."""

    def __init__(self, function: Callable[_P, _R]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    @overload
    def __get__(self, instance: None, owner: type, /) -> Self: ...
    @overload
    def __get__(
        self: "Operation[Concatenate[_Instance, _Rest], _R]", instance: _Instance, owner: type, /
    ) -> "Operation[_Rest, _R]": ...
    def __get__(self, instance: object, owner: type, /) -> Any:
        return self if instance is None else Operation(self._function.__get__(instance, owner))

    def __call__(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        if threading.current_thread() is not threading.main_thread():  # It gets no signals.
            return self._function(*args, **kwargs)
        worker = _Worker(functools.partial(self._function, *args, **kwargs))
        try:
            worker.start()
            worker.done.result()
        except BaseException:
            worker.options.cancel()
            if worker.is_alive() or worker.done.done():
                worker.discard_result()
            raise
        return worker.take_result()

    async def aio(self, *args: _P.args, **kwargs: _P.kwargs) -> _R:
        """The same for asyncio. Cancelling the task cancels the call."""
        worker = _Worker(functools.partial(self._function, *args, **kwargs))
        worker.start()
        done = asyncio.wrap_future(worker.done)
        try:
            await asyncio.shield(done)
        except asyncio.CancelledError:
            worker.options.cancel()
            await asyncio.shield(done)
            worker.discard_result()
            raise
        return worker.take_result()
