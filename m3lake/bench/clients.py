"""The client threads, which start together and time their own requests."""

import threading
import time
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import polars as pl

from m3lake.core.errors import LakeError

# What a request can raise. A panic in Polars is no `Exception`.
FAILURES = (Exception, pl.exceptions.PanicException)


class Response(NamedTuple):
    milliseconds: float
    rows: int | None
    error: str | None
    # Held only for the requests that will be checked: hundreds of results could fill memory.
    answer: pl.DataFrame | None


class Clients:
    """The threads serve every run of a benchmark, so that starting them is never timed."""

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="m3lake-client")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown()

    def submit(self, calls: Sequence[Callable[[], Any]], keep: Container[int] = ()) -> list[Response]:
        """Make one call in each client, and keep the answers of the clients numbered in `keep`."""
        started = 0

        def start_clock() -> None:
            nonlocal started
            started = time.perf_counter_ns()

        # One clock for all. A client that read its own on waking would hide its wait for the interpreter.
        gate = threading.Barrier(len(calls), start_clock)

        def client(number: int) -> Response:
            answer, error = None, None
            gate.wait()
            try:
                answer = calls[number]()
            except FAILURES as failure:
                error = described(failure)
            milliseconds = (time.perf_counter_ns() - started) / 1e6
            rows = None if answer is None else answer.height
            return Response(milliseconds, rows, error, answer if number in keep else None)

        try:
            futures = [self._pool.submit(client, number) for number in range(len(calls))]
        except BaseException as error:
            # The clients that did start would wait at the gate for ever.
            gate.abort()
            if isinstance(error, RuntimeError):
                raise LakeError(f"Could not start {len(calls)} client threads: {error}. Use fewer.") from error
            raise
        return [future.result() for future in futures]


def described(failure: BaseException) -> str:
    return str(failure) if isinstance(failure, LakeError) else f"{type(failure).__name__}: {failure}"
