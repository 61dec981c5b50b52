"""One interface to drives and buckets. A place is a `Path` or a `Url`, and `Storage` has what those two lack."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from m3lake.store import durable, objects
from m3lake.store.urls import Url

Location = Path | Url
Item = TypeVar("Item")
Result = TypeVar("Result")


class Storage(Protocol):
    """Its two forms are the modules `durable` and `objects`."""

    # Whether `locked` excludes other processes. Without that, only `publish` decides between writers.
    HAS_LOCKS: bool

    def each(self, work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """`map`, with as many requests at a time as pay. `work` must not call this itself."""

    def names_in(self, folder: Any, after: str = "") -> list[str]:
        """What a folder holds now, or nothing if it is missing. Names up to `after` may be left out."""

    def exists(self, path: Any) -> bool: ...

    def size(self, path: Any) -> int: ...

    def stamp(self, path: Any) -> object:
        """It stays the same for as long as the file does. None if that is missing, or nothing can tell."""

    def folder_stamp(self, folder: Any) -> object: ...

    def stamp_and_later(self, folder: Any, name: str, next_name: str) -> tuple[object, list[str]]:
        """A file's stamp, and some names after its own, among them the next if it exists. Each query asks this."""

    def blocks(self, path: Any, start: int, stop: int, size: int) -> Iterator[bytes]:
        """Part of a file, which must have this size."""

    def for_arrow(self, path: Any, size: int) -> Any:
        """What pyarrow can read the file from."""

    def creating(self, path: Any) -> AbstractContextManager[IO[bytes]]:
        """A new file, which is durable once the block ends."""

    def publish(self, path: Any, content: bytes, drafts: Any, *, replace: bool = False) -> None:
        """Make `path` appear whole or not at all. Unless asked to replace a file, raises FileExistsError."""

    def link(self, links: Iterable[tuple[Any, Any]]) -> None:
        """Give each file a second name. Harmless to repeat."""

    def make_folders(self, folder: Any) -> set[Any]:
        """Returns the folders that gained a name, for the caller to sync."""

    def sync(self, path: Any) -> None: ...

    def remove_below(self, folder: Any, relative_paths: Iterable[str]) -> set[Any]:
        """Remove files, and the folders that this empties. Returns the folders that lost a name."""

    def remove_tree(self, path: Any) -> None:
        """A file, or a folder with all in it, as far as that is possible."""

    def locked(self, path: Any) -> AbstractContextManager[object]: ...

    def scratch_folder(self, folder: Any) -> Path:
        """A local folder for what is on its way to this one."""


def storage_of(place: Location | str) -> Storage:
    return objects if isinstance(place, Url) else durable


def entries_of(folder: Location) -> list[Location]:
    """By name."""
    entries: Iterable[Location] = folder.iterdir()
    return sorted(entries, key=lambda entry: entry.name)
