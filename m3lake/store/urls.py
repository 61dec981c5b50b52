"""A place in a bucket, with the part of `pathlib.Path` that this package uses."""

import io
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from typing import IO, Any, Literal

from m3lake.core.errors import LakeError
from m3lake.store.access import Access
from m3lake.store.buckets import Bucket, Entry, MissingObjectError, bucket_at

SCHEMES = ("s3", "gs", "az")
_READ_AHEAD = 1 << 20


class _Connection:
    """The places that derive from one URL share it. It is made at the first request, also after pickling."""

    def __init__(self, url: str, access: Access) -> None:
        self.url, self.access = url, access
        self._bucket: Bucket | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Connection, (self.url, self.access)

    @property
    def bucket(self) -> Bucket:
        # After a failure the provider's variables are read again, since they may hold new keys by now.
        if not self._bucket or self._bucket.has_failed:
            self._bucket = bucket_at(self.url, self.access.options)
        return self._bucket


class Url:
    """It equals its text. It is no `os.PathLike`, so that no file call can take it for a local folder named `s3:`."""

    __slots__ = ("_connection", "_listed", "parts")

    def __init__(
        self, connection: _Connection, parts: tuple[str, ...], listed: Entry | Literal["folder"] | None = None
    ) -> None:
        # What a listing said of it, so that a walk need not ask again.
        self._connection, self.parts, self._listed = connection, parts, listed

    @classmethod
    def parse(cls, text: str, access: Access) -> "Url":
        scheme, _, rest = text.strip().partition("://")
        name, _, key = rest.partition("/")
        if re.search(r"^[^/]*[:@]|\?[^/]*=", rest):
            raise LakeError(f"A {scheme}:// URL cannot hold keys or options. Give them in storage_options.")
        if not re.fullmatch(r"[\w.-]+", name) or re.search(r"[\x00-\x1f\x7f]", key):
            raise LakeError(f"{text!r} is not a URL of the form {scheme}://bucket/folder.")
        return cls(_Connection(f"{scheme.lower()}://{name}", access), ()) / key

    def with_access(self, access: Access) -> "Url":
        return Url(_Connection(self._connection.url, access), self.parts)

    def __str__(self) -> str:
        return "/".join((self._connection.url, *self.parts))

    def __repr__(self) -> str:
        return repr(str(self))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Url | str) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))

    def __truediv__(self, relative: object) -> "Url":
        parts = list(self.parts)
        for part in str(relative).split("/"):
            if part == "..":
                del parts[-1:]
            elif part not in ("", "."):
                parts.append(part)
        return Url(self._connection, tuple(parts))

    @property
    def access(self) -> Access:
        return self._connection.access

    @property
    def bucket(self) -> Bucket:
        return self._connection.bucket

    @property
    def key(self) -> str:
        return "/".join(self.parts)

    @property
    def name(self) -> str:
        return self.parts[-1] if self.parts else ""

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def parent(self) -> "Url":
        return self / ".."

    @property
    def parents(self) -> list["Url"]:
        return [Url(self._connection, self.parts[:count]) for count in reversed(range(len(self.parts)))]

    def with_stem(self, stem: str) -> "Url":
        return self.parent / PurePosixPath(self.name).with_stem(stem)

    def resolve(self) -> "Url":
        return self

    absolute = resolve

    def is_relative_to(self, other: object) -> bool:
        return isinstance(other, Url) and f"{self}/".startswith(f"{other}/")

    def relative_to(self, other: Any) -> PurePosixPath:
        return PurePosixPath(*self.parts[len(other.parts) :])

    def entry(self) -> Entry | None:
        """None unless it is an object."""
        if self._listed or not self.parts:
            return self._listed if isinstance(self._listed, Entry) else None
        try:
            return self.bucket.head(self.key)
        except MissingObjectError:
            return None

    def is_file(self) -> bool:
        return self.entry() is not None

    def is_dir(self) -> bool:
        return self._listed == "folder" if self._listed else any(self.bucket.inside(self.key))

    def is_symlink(self) -> bool:
        return False

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def iterdir(self) -> Iterator["Url"]:
        entries, folders = self.bucket.inside(self.key)
        for key, listed in [*((entry.key, entry) for entry in entries), *((key, "folder") for key in folders)]:
            yield Url(self._connection, tuple(key.split("/")), listed)  # type: ignore[arg-type]

    def glob(self, pattern: str) -> Iterator["Url"]:
        """Objects only. Each part of the pattern stands for one name."""
        wanted = pattern.split("/")
        for entry in self.bucket.below(self.key):
            parts = tuple(entry.key.split("/"))
            if len(own := parts[len(self.parts) :]) == len(wanted) and all(map(fnmatchcase, own, wanted)):
                yield Url(self._connection, parts)

    def read_bytes(self) -> bytes:
        return self.bucket.get(self.key)[0]

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return io.BufferedReader(Reader(self, (self.entry() or self.bucket.head(self.key)).bytes), _READ_AHEAD)

    def touch(self) -> None:
        self.bucket.put(self.key, b"")

    def unlink(self, missing_ok: bool = True) -> None:
        self.bucket.delete([self.key])

    def replace(self, target: Any) -> None:
        self.bucket.copy(self.key, target.key)
        self.unlink()


class Reader(io.RawIOBase):
    def __init__(self, url: Url, size: int) -> None:
        self._url, self._size, self._position = url, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError(f"{self._url} has no position {position}")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        count = max(min(len(buffer), self._size - self._position), 0)
        if count:
            buffer[:count] = self._url.bucket.get_range(
                self._url.key, self._position, self._position + count, self._size
            )
        self._position += count
        return count
