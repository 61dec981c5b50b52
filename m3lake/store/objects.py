"""`Storage` in a bucket. An object is durable once it is put, a folder is only the start of keys, and nothing locks."""

import io
import os
import tempfile
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cache
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypeVar

from m3lake.core.errors import LakeError, UnreachableError
from m3lake.store.buckets import ConditionError, Entry, MissingObjectError, RefusedError
from m3lake.store.urls import Reader, Url

Item = TypeVar("Item")
Result = TypeVar("Result")

HAS_LOCKS = False
_REQUESTS_AT_A_TIME = 64
_BLOCK_BYTES, _BLOCKS_AHEAD = 8 << 20, 4
_PUT_ATTEMPTS, _RACES = 4, 500
_locks: dict[Url, threading.Lock] = {}


class InDoubtError(UnreachableError):
    """The store stopped answering during a put, which may have succeeded, or may still."""


def each(
    work: Callable[[Item], Result], items: Iterable[Item], ahead: int = 2 * _REQUESTS_AT_A_TIME
) -> Iterator[Result]:
    rest, waiting = iter(items), deque[Future[Result]]()
    try:
        while True:
            waiting.extend(_pool().submit(work, item) for item in islice(rest, ahead - len(waiting)))
            if not waiting:
                return
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_REQUESTS_AT_A_TIME, thread_name_prefix="m3lake-store")


def names_in(folder: Url, after: str = "") -> list[str]:
    if after:
        return [entry.key.rpartition("/")[2] for entry in folder.bucket.below(folder.key, (folder / after).key)]
    return [entry.name for entry in folder.iterdir()]


def exists(path: Url) -> bool:
    return path.is_file()


def size(path: Url) -> int:
    return (path.entry() or path.bucket.head(path.key)).bytes


def stamp(path: Url) -> object:
    entry = path.entry()
    return entry and _stamp_of(entry)


def _stamp_of(entry: Entry) -> str:
    return entry.tag.partition(" ")[0]


def folder_stamp(folder: Url) -> None:
    """Only a listing can tell."""


def stamp_and_later(folder: Url, name: str, next_name: str) -> tuple[object, list[str]]:
    """One listing answers both. It starts after the name's stem, which comes just before the name."""
    own = folder / name
    entries = folder.bucket.below(folder.key, (folder / own.stem).key)
    found = next((_stamp_of(entry) for entry in entries if entry.key == own.key), None)
    return found, [entry.key.rpartition("/")[2] for entry in entries if entry.key > own.key]


def blocks(path: Url, start: int, stop: int, size: int) -> Iterator[bytes]:
    def block(first: int) -> bytes:
        # An empty range cannot be asked for, but it too must find the size wrong.
        return bytes(path.bucket.get_range(path.key, first, max(min(first + _BLOCK_BYTES, stop), first + 1), size))

    if start == stop:
        block(0)
    return each(block, range(start, stop, _BLOCK_BYTES), _BLOCKS_AHEAD)


def for_arrow(path: Url, size: int) -> io.RawIOBase:
    return Reader(path, size)


@contextmanager
def creating(path: Url) -> Iterator[IO[bytes]]:
    with tempfile.TemporaryFile(dir=scratch_folder(path)) as file:
        yield file
        path.bucket.upload(path.key, file)


def publish(path: Url, content: bytes, drafts: Any, *, replace: bool = False) -> None:
    """An error does not tell whether the put succeeded, so the object is read back.

    It may not be there even after a refusal: S3 refuses a put that meets another one, which can then fail.
    """
    if replace:
        path.bucket.put(path.key, content)
        return
    for _ in range(_PUT_ATTEMPTS):
        try:
            path.bucket.put_if(path.key, content, None)
            return
        except OSError as error:
            failure = error
        try:
            stored = path.read_bytes()
        except MissingObjectError:
            if isinstance(failure, RefusedError):
                raise failure from None
            continue
        except OSError:
            break
        if stored != content:
            raise ConditionError(f"Another writer has stored {path}.")
        return
    raise InDoubtError(str(failure))


def update(path: Url, change: Callable[[bytes | None], bytes]) -> None:
    """Replace an object by what `change` makes of it, so that no other writer's change is lost.

    `change` may be called several times, and be shown its own earlier result.
    """
    for _ in range(_RACES):
        old = tag = None
        with suppress(MissingObjectError):
            old, entry = path.bucket.get(path.key)
            tag = entry.tag
        with suppress(ConditionError):
            return path.bucket.put_if(path.key, change(old), tag)
    raise LakeError(f"Other writers changed {path} first {_RACES} times. Nothing was stored. Try again.")


def check_conditions(probe: Url) -> None:
    """Fail unless the store refuses conditional puts that must fail on this object, which exists."""
    for tag in (None, "0 1"):
        with suppress(ConditionError):
            probe.bucket.put_if(probe.key, b"", tag)
            raise LakeError(
                f"The store at {probe.parents[-1]} ignores the condition of a put, so two writers could overwrite "
                "each other's commits. Lakes on it can be read, and can have cold volumes there, but not be written."
            )


def link(links: Iterable[tuple[Url, Url]]) -> None:
    list(each(lambda pair: pair[0].bucket.copy(pair[0].key, pair[1].key), (own for own in links if own[0] != own[1])))


def make_folders(folder: Url) -> set[Url]:
    return set()


def sync(path: Url) -> None:
    """There is nothing to wait for."""


def remove_below(folder: Url, relative_paths: Iterable[str]) -> set[Url]:
    if keys := [(folder / path).key for path in relative_paths]:
        folder.bucket.delete(keys)
    return set()


def remove_tree(path: Url) -> None:
    with suppress(OSError):
        path.bucket.delete([*(entry.key for entry in path.bucket.below(path.key)), path.key])


def locked(path: Url) -> threading.Lock:
    """Among this process's threads only, which spares them races that all but one would lose."""
    return _locks.setdefault(path, threading.Lock())


def scratch_folder(folder: Url) -> Path:
    local = folder.access.cache_folder
    # It is to hold ticks, which others on this machine may have no right to read.
    local.mkdir(0o700, parents=True, exist_ok=True)
    return local


os.register_at_fork(after_in_child=_pool.cache_clear)
os.register_at_fork(after_in_child=_locks.clear)
