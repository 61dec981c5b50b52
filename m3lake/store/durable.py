"""`Storage` on drives: file operations that survive a power cut, and locks that end with their process.

All of them hold between machines that share a folder by NFS, which has two traps. It keeps a lock on a folder to
one machine, so only files are locked. And a machine remembers for up to a minute that a name was missing, until
it lists the folder, so a write never trusts a miss that it got by name.
"""

import fcntl
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeVar

from m3lake.core.errors import LakeError

Item = TypeVar("Item")
Result = TypeVar("Result")

HAS_LOCKS = True
_BLOCK_BYTES = 1 << 20
_SECOND = 10**9


def each(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    return map(work, items)


def names_in(folder: Path, after: str = "") -> list[str]:
    """What a folder holds now, or nothing if it is missing. A folder that cannot be read is an error."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.listdir(folder)  # noqa: PTH208
    # The miss of the folder's own name may be a remembered one.
    if exists(folder):
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(folder)  # noqa: PTH208
    return []


def exists(path: Path) -> bool:
    """Unlike `Path.exists`, this sees what another machine made a moment ago."""
    try:
        return path.name in names_in(path.parent)
    except PermissionError:
        # A folder may let a user through without letting them list it.
        return os.path.lexists(path)


def size(path: Path) -> int:
    return path.stat().st_size


def folder_stamp(folder: Path) -> object:
    # Opening a folder makes NFS ask the server, which `stat` alone does not.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            return _stamp(os.fstat(descriptor))
        finally:
            os.close(descriptor)
    return None


def stamp_and_later(folder: Path, name: str, next_name: str) -> tuple[object, list[str]]:
    """In two system calls. On NFS the answer may be old."""
    return stamp(f"{folder}/{name}"), [next_name] if os.access(f"{folder}/{next_name}", os.F_OK) else []


def stamp(path: Path | str) -> object:
    try:
        return _stamp(os.stat(path))  # noqa: PTH116
    except OSError:
        return None


def _stamp(status: os.stat_result) -> object:
    changed = status.st_ctime_ns
    # A file system that keeps only whole seconds can give the same stamp to a file made a moment later.
    if changed % _SECOND == 0 and time.time_ns() - changed < 3 * _SECOND:
        return None
    return status.st_ino, status.st_size, changed


def blocks(path: Path, start: int, stop: int, size: int) -> Iterator[bytes]:
    with path.open("rb", buffering=0) as file:
        if (found := file.seek(0, os.SEEK_END)) != size:
            raise LakeError(f"{path} has {found} bytes where the lake wrote {size}. Restore it from a backup.")
        file.seek(start)
        while block := file.read(min(_BLOCK_BYTES, stop - file.tell())):
            yield block


def for_arrow(path: Path, size: int) -> Path:
    return path


def scratch_folder(folder: Path) -> Path:
    return folder


def sync(path: Path) -> None:
    """Flush a file, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def creating(path: Path) -> Iterator[IO[bytes]]:
    with path.open("xb") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())


def make_folders(folder: Path) -> set[Path]:
    if folder.is_dir():
        return set()
    changed = make_folders(folder.parent) | {folder.parent}
    folder.mkdir(exist_ok=True)
    return changed


def link(links: Iterable[tuple[Path, Path]]) -> None:
    changed: set[Path] = set()
    for file, name in links:
        changed |= make_folders(name.parent) | {name.parent}
        _link(file, name)
    for folder in changed:
        sync(folder)


def _link(file: Path, name: Path) -> None:
    try:
        os.link(file, name)
    except FileExistsError:
        # NFS sends a request again if the reply is lost, and the second then finds the link that the first made.
        if not name.samefile(file):
            raise


def remove_below(folder: Path, relative_paths: Iterable[str]) -> set[Path]:
    return {_remove_below(folder, path) for path in relative_paths}


def remove_tree(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _remove_below(folder: Path, relative_path: str) -> Path:
    (folder / relative_path).unlink(missing_ok=True)
    for parent in Path(relative_path).parents[:-1]:
        try:
            (folder / parent).rmdir()
        except FileNotFoundError:
            continue
        except OSError:
            return folder / parent
    return folder


def publish(path: Path, content: bytes, drafts: Path, *, replace: bool = False) -> None:
    draft = drafts / f"{uuid.uuid4().hex}.draft"
    try:
        with creating(draft) as file:
            file.write(content)
        (os.replace if replace else _link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads, processes and machines. The holder may remove the file as its last step."""
    while True:
        with path.open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            try:
                # A lock on a file that was removed or replaced during the wait excludes nobody.
                if leads_to(path, os.fstat(file.fileno())):
                    yield
                    return
            finally:
                # Closing is not enough: a forked child may hold the descriptor too.
                fcntl.flock(file, fcntl.LOCK_UN)


def is_locked(path: Path) -> bool:
    """Whether anyone is inside `locked`."""
    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        fcntl.flock(file, fcntl.LOCK_UN)
        return False


def leads_to(path: Path | str, opened: os.stat_result) -> bool:
    """Whether the path still leads to a file that is open. No other file can have its inode meanwhile."""
    try:
        return os.path.samestat(os.stat(path), opened)  # noqa: PTH116
    except FileNotFoundError:
        return False
