"""File operations that survive a power cut, and locks that end with their process."""

import fcntl
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


def sync(path: Path) -> None:
    """Flush a file, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write(path: Path, blocks: Iterable[bytes]) -> None:
    with path.open("xb") as file:
        file.writelines(blocks)
        file.flush()
        os.fsync(file.fileno())


def make_folders(folder: Path) -> set[Path]:
    """Make a folder with its parents. Returns the folders that gained a name, for the caller to sync."""
    if folder.is_dir():
        return set()
    changed = make_folders(folder.parent) | {folder.parent}
    folder.mkdir(exist_ok=True)
    return changed


def link(links: Iterable[tuple[Path, Path]]) -> None:
    """Give each file a second name, and sync it. Harmless to repeat."""
    changed: set[Path] = set()
    for file, name in links:
        changed |= make_folders(name.parent) | {name.parent}
        try:
            os.link(file, name)
        except FileExistsError:
            if not name.samefile(file):
                raise
    for folder in changed:
        sync(folder)


def remove_below(folder: Path, relative_path: str) -> Path:
    """Remove a file, and the folders above it that this empties. Returns the folder that lost a name."""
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
    """Make `path` appear whole or not at all. Unless asked to replace a file, raises FileExistsError."""
    draft = drafts / f"{uuid.uuid4().hex}.draft"
    try:
        write(draft, [content])
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes."""
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            # Closing is not enough: a forked child may hold the descriptor too.
            fcntl.flock(file, fcntl.LOCK_UN)
