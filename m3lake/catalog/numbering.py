"""The `seq` numbers that are given out, but that no manifest shows yet.

On a drive, writers take turns under a lock, so those are only a live writer's in this process. In a bucket, all
writers note theirs in one object.
"""

import json
import os
import threading
from collections import Counter

from m3lake.catalog.manifest import METADATA_FOLDER
from m3lake.core.errors import LakeError
from m3lake.store import objects
from m3lake.store.storage import Location
from m3lake.store.urls import Url

_mutex = threading.Lock()
_next_seq: dict[Location, dict[str, int]] = {}
# A folder has two writers while one that outlived its lake is still open.
_writers: Counter[Location] = Counter()


def share(root: Location) -> None:
    """From now on, no two claims on one table of this lake get the same number."""
    with _mutex:
        _writers[root] += 1
        _next_seq[root] = {}


def stop_sharing(root: Location) -> None:
    with _mutex:
        _writers[root] -= 1
        if not _writers[root]:
            del _writers[root], _next_seq[root]


def claim(root: Location, table: str, at_least: int, count: int) -> int:
    """The first of `count` numbers."""
    if isinstance(root, Url):
        return _claim_in_bucket(root / METADATA_FOLDER / "numbers.json", table, at_least, count)
    with _mutex:
        return _take(_next_seq.get(root, {}), table, at_least, count)


def _claim_in_bucket(path: Url, table: str, at_least: int, count: int) -> int:
    firsts = []

    def claimed(stored: bytes | None) -> bytes:
        try:
            counters = json.loads(stored or "{}")
        except ValueError:
            raise LakeError(f"{path} is damaged. Delete it while nothing writes to the lake.") from None
        firsts.append(_take(counters, table, at_least, count))
        return json.dumps(counters).encode()

    objects.update(path, claimed)
    return firsts[-1]


def _take(counters: dict[str, int], table: str, at_least: int, count: int) -> int:
    first = max(at_least, counters.get(table, 0))
    if first + count > 2**63:
        raise LakeError(f"Table {table!r} has no int64 numbers left above seq {first - 1}. Give a seq column.")
    counters[table] = first + count
    return first


os.register_at_fork(before=_mutex.acquire, after_in_parent=_mutex.release, after_in_child=_mutex.release)
