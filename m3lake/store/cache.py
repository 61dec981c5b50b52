"""The local cache of objects' bytes. Processes share its folder, and its limit.

An object is a sparse file of its own size there, so the scan maps it like any other. Nothing records which parts it
has: a block that is missing fails its checksum, as a damaged one does, and either is fetched.
"""

import ctypes
import hashlib
import mmap
import os
import re
import struct
import weakref
from collections.abc import Sequence
from contextlib import suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from m3lake.core.errors import explaining_os_errors
from m3lake.store import durable, objects
from m3lake.store.maps import FileImage, FileMaps
from m3lake.store.urls import Url

# Whatever has another name is the user's, and is left alone.
_CACHED_NAME = re.compile(r"[0-9a-f]{32}\.cached")
_LOCK, _USAGE = "m3lake-cache.lock", "m3lake-cache.usage"
# The bytes in use, and how often files were evicted.
_COUNTS = struct.Struct("<qq")
# An eviction frees more than is needed, because it must look at every file.
_SHARE_KEPT = 0.8
_MAP_NORESERVE = 0x4000

_images: "weakref.WeakValueDictionary[int, CachedImage]" = weakref.WeakValueDictionary()
_evictions_seen: dict[Path, int] = {}


class CachedImage(FileImage):
    """Its map is private, so bytes for which the cache has no room can be written to memory alone.

    An evicted file is only unlinked. To empty it would change bytes under a query that has checked them.
    """

    _MAP_AS = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_NORESERVE)

    def __init__(self, url: Url, size: int, crc: int, marks: int) -> None:
        self.url, self.address = url, 0
        name = f"{hashlib.sha256(f'{url} {size} {crc}'.encode()).hexdigest()[:32]}.cached"
        self._path = f"{url.access.cache_folder}/{name}"
        super().__init__(self._path, size, marks)
        _images[id(self)] = self

    def _opened(self, path: str) -> FileIO:
        with explaining_os_errors(f"use the cache {os.path.dirname(path)}. Give another with cache="):  # noqa: PTH120
            try:
                file = FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
            except FileNotFoundError:
                objects.scratch_folder(self.url)
                file = FileIO(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "r+")
            # This also makes it the newest, and so the last to be evicted.
            file.truncate(self.size)
            self._status = os.fstat(file.fileno())
        return file

    def view(self) -> memoryview:
        return memoryview(self.buffer()).cast("B")

    @property
    def has_holes(self) -> bool:
        """As of its mapping. To read one would cost a page of memory."""
        return self._status.st_blocks * 512 < self.size

    def is_in_the_cache(self) -> bool:
        return durable.leads_to(self._path, self._status)

    def write(self, start: int, content: memoryview, *, has_room: bool) -> None:
        if has_room and self.is_lasting and not self._copy:
            with suppress(OSError), FileIO(self._path, "r+") as file:
                is_mapped = os.path.samestat(os.fstat(file.fileno()), self._status)
                if is_mapped and os.pwrite(file.fileno(), content, start) == len(content):
                    return
        # From now on the map has pages of its own, and would not show what is written to the file.
        self.is_lasting = False
        ctypes.memmove(self.address + start, np.frombuffer(content, np.uint8).ctypes.data, len(content))


class Fetched(NamedTuple):
    image: CachedImage
    start: int
    content: memoryview


def keep(pieces: Sequence[Fetched]) -> None:
    """Put bytes into their images, which are of one cache."""
    if not pieces:
        return
    access = pieces[0].image.url.access
    folder, needed = access.cache_folder, sum(len(piece.content) + mmap.PAGESIZE for piece in pieces)
    with explaining_os_errors(f"use the cache {folder}"):
        objects.scratch_folder(pieces[0].image.url)
        with durable.locked(folder / _LOCK):
            used, evictions = _counts(folder)
            if used + needed > access.cache_bytes:
                used, evictions = _evict(folder, int(_SHARE_KEPT * access.cache_bytes) - needed), evictions + 1
            # First, so that a kill leaves the count too high, which the next eviction puts right.
            _note_counts(folder, min(used + needed, access.cache_bytes), evictions)
            for image, start, content in pieces:
                used += len(content) + mmap.PAGESIZE
                image.write(start, content, has_room=used <= access.cache_bytes)
    # A map would keep an evicted file's space on the disk.
    have_files_gone, _evictions_seen[folder] = _evictions_seen.get(folder, evictions) != evictions, evictions
    for reference in _images.valuerefs() if have_files_gone else ():
        if (known := reference()) and known.is_lasting and not known.is_in_the_cache():
            known.is_lasting = False
    if have_files_gone or not all(piece.image.is_lasting for piece in pieces):
        FileMaps.release_passing()


def _counts(folder: Path) -> tuple[int, int]:
    try:
        used, evictions = _COUNTS.unpack((folder / _USAGE).read_bytes())
    except (FileNotFoundError, struct.error):
        return _evict(folder, 2**63), 0
    return used, evictions


def _note_counts(folder: Path, used: int, evictions: int) -> None:
    # On a full disk the bytes go to memory, and the query goes on.
    with suppress(OSError), FileIO(os.open(folder / _USAGE, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        file.write(_COUNTS.pack(used, evictions))


def _evict(folder: Path, most_bytes: int) -> int:
    """Remove the files that were mapped or filled longest ago. Returns the bytes that are left."""
    files = []
    for entry in os.scandir(folder):
        with suppress(FileNotFoundError):
            if _CACHED_NAME.fullmatch(entry.name):
                files.append((entry.stat().st_mtime_ns, entry.stat().st_blocks * 512, entry.name))
    used = sum(size for _, size, _ in files)
    for _, size, name in sorted(files):
        if used <= most_bytes:
            break
        (folder / name).unlink(missing_ok=True)
        used -= size
    return used
