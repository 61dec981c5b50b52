"""Sends each worker its share of a round as one Dask task, and sends it elsewhere if that worker is lost."""

import pickle
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

import numpy as np

from m3lake.core.errors import LakeError
from m3lake.runners.cluster.asking import Asker
from m3lake.runners.cluster.places import favourites
from m3lake.runners.cluster.roster import POLL_SECONDS, Roster, Worker
from m3lake.runners.cluster.shipping import packed

# Work that kills each worker that takes it must not go on to kill them all.
_MOST_ATTEMPTS = 3


class Job(NamedTuple):
    item: Any
    # None if any worker can reach its files.
    host: str | None = None
    # Jobs of one day go to one worker, whose cache holds that day. Those without are dealt in turn.
    day: int | None = None
    # For that worker alone. If it is lost, the job has no result.
    worker: Worker | None = None


class _Share(NamedTuple):
    worker: Worker
    jobs: list[int]
    attempt: int


class Round:
    """Dask would leave a pinned task waiting for its worker for ever, and let other workers steal an unpinned one."""

    def __init__(self, asker: Asker, roster: Roster, work: Callable[[Any], Any], jobs: list[Job]) -> None:
        self._asker, self._roster, self._work, self._jobs = asker, roster, work, jobs
        self._waiting: dict[Future[bytes], _Share] = {}

    def results(self) -> list[Any]:
        results: dict[int, Any] = {}
        try:
            self._send(list(range(len(self._jobs))), 1)
            while self._waiting:
                done = wait(self._waiting, POLL_SECONDS, FIRST_COMPLETED).done
                for reply in done:
                    share = self._waiting.pop(reply)
                    if reply.cancelled() or reply.exception():
                        # Dask fails every task when its scheduler goes, and that is no fault of the worker's.
                        self._roster.answering()
                    results.update(zip(share.jobs, _unpacked(reply, share.worker), strict=True))
                if not done:
                    self._resend_lost_shares()
        finally:
            for reply in self._waiting:
                reply.cancel()
        return [results[job] for job in sorted(results)]

    def _resend_lost_shares(self) -> None:
        answering = self._roster.answering()
        for reply, share in list(self._waiting.items()):
            if share.worker not in answering and reply.cancel():
                del self._waiting[reply]
                if share.attempt == _MOST_ATTEMPTS:
                    raise LakeError(
                        f"{_MOST_ATTEMPTS} workers in a row were lost on the same task, the last of them "
                        f"{share.worker.name!r}. See their logs. If they ran out of memory, ask for less at a time."
                    )
                self._send([job for job in share.jobs if not self._jobs[job].worker], share.attempt + 1)

    def _send(self, jobs: list[int], attempt: int) -> None:
        shares = [_Share(worker, own, attempt) for worker, own in self._dealt(jobs).items()]
        contents = [packed((self._work, [self._jobs[job].item for job in share.jobs])) for share in shares]
        for share, content in zip(shares, contents, strict=True):
            self._waiting[self._asker.ask(share.worker, content)] = share

    def _dealt(self, jobs: list[int]) -> dict[Worker, list[int]]:
        shares, by_host = defaultdict(list), defaultdict(list)
        for job in jobs:
            if worker := self._jobs[job].worker:
                shares[worker].append(job)
            else:
                by_host[self._jobs[job].host].append(job)
        for host, own in by_host.items():
            workers, days = self._roster.serving(host), [self._jobs[job].day for job in own]
            chosen = favourites(np.array([day or 0 for day in days]), workers).tolist()
            for turn, job in enumerate(own):
                shares[workers[turn % len(workers) if days[turn] is None else chosen[turn]]].append(job)
        return shares


def _unpacked(reply: "Future[bytes]", worker: Worker) -> list[Any]:
    try:
        results: list[Any] | Exception = pickle.loads(reply.result())
    except (LakeError, MemoryError):
        raise
    except Exception as error:
        raise LakeError(
            f"Dask could not finish a task on the worker {worker.name!r}: {error!r}. See that the scheduler is up, "
            "and that it and every worker have the client's packages."
        ) from error
    if isinstance(results, LakeError):
        raise LakeError(f"On the worker {worker.name!r}: {results}") from results
    if isinstance(results, Exception):
        raise results
    return results
