"""Finds the files that `paths` names, and opens them whatever they are packed in."""

import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import IO, Any, cast

import pyarrow as pa

from m3lake.core.arguments import one_or_several
from m3lake.core.errors import LakeError, UnreachableError
from m3lake.importers import globs
from m3lake.store.access import Access
from m3lake.store.storage import Location, entries_of, storage_of
from m3lake.store.urls import Url
from m3lake.store.volumes import PathLike, is_url, lies_in, location_of

_CODECS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"\x50\x2a\x4d\x18": "zstd"}
# The digit is the level of compression.
_CODECS |= {b"BZh%d" % level: "bz2" for level in range(1, 10)}
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_TICK_SUFFIXES = {"", ".csv", ".tsv", ".psv", ".txt", ".dat", ".parquet", ".pq", ".dbn"}
_PACKED_SUFFIXES = {".gz", ".zst", ".zstd", ".bz2", ".zip"}
# zipfile raises RuntimeError for a password, and its subclass NotImplementedError for an unknown method.
_READ_ERRORS = (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, pa.ArrowException)


class NoTicksError(LakeError):
    """A known kind of file that holds no ticks. Among the files of a folder it is skipped."""

    def __init__(self, source: "Source", reason: str, *, reference: bool = False) -> None:
        super().__init__(f"{source}: {reason}. Import files of trades or quotes.")
        self.reason, self.reference = reason, reference

    def raise_if_named(self, source: "Source") -> None:
        if source.named and not self.reference:
            raise LakeError(str(self)) from None


@dataclass(frozen=True)
class Source:
    """A file, or one member of a zip archive."""

    path: Location
    bytes: int
    # Whether the caller named it, as opposed to a folder, pattern or archive that holds it.
    named: bool
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}:{self.member}" if self.member else str(self.path)

    @property
    def file_name(self) -> str:
        return Path(self.member or self.path.name).name

    @property
    def place(self) -> str:
        """The whole path, with an archive as if it were a folder."""
        return str(self.path.absolute() / (self.member or ""))

    @property
    def has_tick_suffix(self) -> bool:
        name = Path(self.file_name.lower())
        return name.suffix in _TICK_SUFFIXES | _PACKED_SUFFIXES or name.suffix[1:].isdigit()

    @contextmanager
    def open(self) -> Iterator["Stream"]:
        with ExitStack() as stack:
            with explaining_damage(self):
                file: IO[bytes] = stack.enter_context(self.path.open("rb"))
                if self.member:
                    file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(self.member))
                stream = Stream(self, file)
            yield stream


class Stream:
    """A source's content, decompressed."""

    def __init__(self, source: Source, file: IO[bytes]) -> None:
        self.source, self.file = source, file
        start = file.read(4)
        file.seek(0)
        self.codec = next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)
        self._content: Any = pa.CompressedInputStream(file, self.codec) if self.codec else file
        self.start: bytes = self._content.read(4)
        self._unread = self.start

    def read(self, count: int) -> bytes:
        with explaining_damage(self.source):
            piece: bytes = self._unread + self._content.read(count)
        self._unread = b""
        return piece

    def bytes_read(self) -> int:
        return self.source.bytes if self.file.closed else self.file.tell()


@contextmanager
def explaining_damage(source: Source | Location) -> Iterator[None]:
    try:
        yield
    except UnreachableError:
        raise
    except _READ_ERRORS as error:
        remedy = "" if isinstance(error, PermissionError) else " If it is damaged or cut short, fetch it again."
        raise LakeError(f"Could not read {source}: {str(error).rstrip('.')}.{remedy}") from error


def find_sources(
    paths: PathLike | Iterable[PathLike], lake_folders: list[Location], access: Access | None = None
) -> list[Source]:
    """In the order given, and by name within a folder or pattern. Those leave out the lake's own files."""
    entries = one_or_several(paths)
    if not entries:
        raise LakeError("paths is empty. Give a file, a folder, a glob or a list of them.")
    found: dict[Location, tuple[Location, bool]] = {}
    for entry in entries:
        if not isinstance(entry, str | os.PathLike | Url) or not str(entry) or "\0" in str(entry):
            raise LakeError(f"paths holds {entry!r}. Give a file, a folder, a glob or a list of them.")
        # pathlib's `expanduser` raises for an unknown user.
        path = location_of(entry, access) if is_url(entry) else Path(os.path.expanduser(cast(str, entry)))  # noqa: PTH111
        with explaining_damage(path):
            named = path.is_file()
            files = [path] if named else _files_in(path, [folder.resolve() for folder in lake_folders])
        for file in files:
            found.setdefault(file.resolve(), (file, named))
    return [source for file, named in found.values() for source in _unpacked(file, named)]


def _files_in(path: Location, lake_folders: list[Location]) -> list[Location]:
    matches = [path] if path.exists() else globs.matches(path, partial(_is_left_out, lake_folders=lake_folders))
    files = [file for match in matches for file in _files_below(match, lake_folders)]
    if not files:
        raise LakeError(f"There is no file to import at {path}. Check the path or pattern.")
    return files


def _files_below(path: Location, lake_folders: list[Location]) -> Iterator[Location]:
    """Not `rglob`, which passes over a folder that it cannot list, and so over that folder's ticks."""
    if _is_left_out(path, lake_folders):
        return
    if path.is_file():
        yield path
    elif path.is_dir():
        for entry in entries_of(path):
            # A link to a folder could lead in a circle.
            if not (_is_hidden(Path(entry.name)) or (entry.is_symlink() and entry.is_dir())):
                yield from _files_below(entry, lake_folders)
    elif not path.exists():
        raise LakeError(f"{path} is a link to something that is not there. Mend or remove the link.")


def _is_left_out(path: Location, lake_folders: list[Location]) -> bool:
    # Only root may list the lost+found of a drive.
    real = path if isinstance(path, Url) else Path(os.path.realpath(path))
    return path.name == "lost+found" or any(lies_in(real, folder) for folder in lake_folders)


def _unpacked(path: Location, named: bool) -> list[Source]:
    with explaining_damage(path), path.open("rb") as file:
        whole = Source(path, storage_of(path).size(path), named)
        if not file.read(4).startswith(_ZIP) or not (named or whole.has_tick_suffix):
            return [whole]
        entries = zipfile.ZipFile(file).infolist()
    if any(entry.filename in ("[Content_Types].xml", "mimetype") for entry in entries):
        raise LakeError(f"{path} is a spreadsheet or another office document. Save it as CSV.")
    members = [entry for entry in entries if not entry.is_dir() and not _is_hidden(Path(entry.filename))]
    if not members:
        raise LakeError(f"The archive {path} holds no file.")
    members.sort(key=lambda entry: entry.filename)
    for entry, following in pairwise(members):
        if entry.filename == following.filename:
            raise LakeError(f"The archive {path} holds two files named {entry.filename}. Unpack them under two names.")
    return [Source(path, entry.file_size, named and len(members) == 1, entry.filename) for entry in members]


def _is_hidden(path: Path) -> bool:
    return any(part.startswith((".", "_")) for part in path.parts)
