"""Ctrl-C reaches only the main thread. Long work on other threads asks here whether it is still wanted."""

from contextvars import ContextVar
from dataclasses import dataclass


class Cancelled(BaseException):
    """Like KeyboardInterrupt, it passes handlers of `Exception`. The runner never lets it reach a caller."""


@dataclass(slots=True)
class Request:
    cancelled: bool = False


# The request that this thread is helping with.
helped_request: ContextVar[Request | None] = ContextVar("helped_request", default=None)


def stop_if_cancelled() -> None:
    if (request := helped_request.get()) and request.cancelled:
        raise Cancelled
