"""The futures that a producer returns. They tell it when the sender has seen an error."""

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Generator
from contextvars import Context
from typing import Any

from . import _process
from ._errors import PreconditionError


class Watched:
    """An error that only a done-callback saw is unseen: the code that sends has not stopped."""

    on_seen: Callable[[], None] | None = None
    callback_thread: int | None = None

    def _shown(self, error: BaseException | None) -> None:
        if error is not None and self.on_seen and self.callback_thread != threading.get_ident():
            self.on_seen()


class Callback:
    """Marks its future while it runs. It equals what it wraps, so that it can be removed."""

    def __init__(self, function: Callable[[Any], object]) -> None:
        self._function = function

    def __call__(self, future: Any) -> None:
        outer, future.callback_thread = future.callback_thread, threading.get_ident()
        try:
            self._function(future)
        finally:
            future.callback_thread = outer

    def __eq__(self, other: object) -> bool:
        return self._function == other


class PlainConfirmation(Watched, concurrent.futures.Future[Any]):
    def __init__(self) -> None:
        super().__init__()
        self._process = _process.current()

    def claim(self) -> bool:
        """False if the sender has withdrawn the message."""
        return self.set_running_or_notify_cancel()

    def result(self, timeout: float | None = None) -> Any:
        self.exception(timeout)
        return super().result(0)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        if self._process is not _process.current() and not self.done():
            raise PreconditionError(
                "only the process that forked this one learns how its send ends"
            )
        self._shown(error := super().exception(timeout))
        return error

    def add_done_callback(self, fn: Callable[[Any], object]) -> None:
        super().add_done_callback(Callback(fn))


class AsyncConfirmation(Watched, asyncio.Future[Any]):
    def claim(self) -> bool:
        """False if the sender has withdrawn the message."""
        return not self.cancelled()

    def __await__(self) -> Generator[Any, None, Any]:
        try:
            return (yield from super().__await__())
        except Exception:
            if self.on_seen:
                self.on_seen()
            raise

    def result(self) -> Any:
        self.exception()
        return super().result()

    def exception(self) -> BaseException | None:
        self._shown(error := super().exception())
        return error

    def add_done_callback(
        self, fn: Callable[[Any], object], /, *, context: Context | None = None
    ) -> None:
        # Those of `gather` and `shield` hand the error to whoever awaits them.
        is_relay = getattr(fn, "__module__", None) == "asyncio.tasks"
        callback = fn if is_relay else Callback(fn)
        if context is None:
            super().add_done_callback(callback)
        else:
            super().add_done_callback(callback, context=context)


Confirmation = PlainConfirmation | AsyncConfirmation
