"""Memory maps of a lake's files, made on first use and kept under a process-wide cap."""

import array
import ctypes
import math
import mmap
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable
from io import FileIO
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from m3lake.core.arrays import Ints
from m3lake.core.errors import LakeError

# Linux allows a process 65,530 maps. So many are kept between queries, and running ones may hold half as many more.
MOST_MAPS = 30_000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class FileImage:
    """A file's bytes at an address, for as long as this object lives.

    Python's `mmap` holds a descriptor for each map, and pyarrow's reads the start of each file ahead.
    """

    __slots__ = ("_copy", "_marks", "address", "is_lasting", "marks_address", "page_table", "size")
    _mapped: ClassVar[set[int]] = set()
    _MAP_AS = (mmap.PROT_READ, mmap.MAP_SHARED)

    def __init__(self, path: str, expected_bytes: int, marks: int = 0) -> None:
        """`marks` is how many bits the scan needs beside it, to note what it has checked. It loads 64 at a time."""
        self.address, self.size, self._copy = 0, expected_bytes, bytearray()
        # Whether it is worth keeping for later queries.
        self.is_lasting = True
        self._marks = array.array("B", bytes(marks // 8 + 8))
        self.marks_address = self._marks.buffer_info()[0]
        # For the scan, where the index does not list the pages that it needs.
        self.page_table: Any = None
        try:
            with self._opened(path) as file:
                if (size := os.fstat(file.fileno()).st_size) != expected_bytes:
                    raise LakeError(
                        f"{path} has {size} bytes where the lake wrote {expected_bytes}. Restore it from a backup."
                    )
                if len(self._mapped) < MOST_MAPS * 3 // 2:
                    self._map(file.fileno())
                else:
                    # Only a date of tens of thousands of appends gets here, and so its files are small.
                    self._copy = bytearray(file.readall())
                    self.address = pa.py_buffer(self._copy).address
        except OSError as error:
            raise LakeError(f"Cannot read {path}. Mount its volume, or attach it if it has moved. ({error})") from error

    def _opened(self, path: str) -> FileIO:
        return FileIO(path)

    def _map(self, descriptor: int) -> None:
        address = _libc.mmap(None, self.size, *self._MAP_AS, descriptor, 0)
        if address == -1:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.address = address
        self._mapped.add(address)
        # Default read-ahead fetches many times the bytes that one symbol's rows take.
        _libc.madvise(address, self.size, mmap.MADV_RANDOM)

    def __del__(self, unmap: Any = _libc.munmap) -> None:
        if self.address and not self._copy:
            self._mapped.discard(self.address)
            unmap(self.address, self.size)

    def buffer(self) -> pa.Buffer:
        return pa.foreign_buffer(self.address, self.size, self)


class FileMaps:
    """Each file has a slot in two arrays, so that finding thousands of maps is one array lookup."""

    _everywhere: ClassVar["weakref.WeakSet[FileMaps]"] = weakref.WeakSet()
    _mutex: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        # Workers keep maps of their own under this identity, and drop them when the count of releases moves on.
        self.identity, self.releases = uuid.uuid4().bytes, 0
        self._slots: dict[str, int] = {}
        self._images: NDArray[Any] = np.empty(0, object)
        # Of each image and of its marks.
        self._addresses: Ints = np.empty((0, 2), np.int64)
        with self._mutex:
            self._everywhere.add(self)

    def slots_for(self, names: Iterable[str]) -> list[int]:
        with self._mutex:
            slots = [self._slots.setdefault(name, len(self._slots)) for name in names]
            if added := len(self._slots) - len(self._images):
                self._images = np.append(self._images, np.empty(added, object))
                self._addresses = np.concatenate([self._addresses, np.zeros((added, 2), np.int64)])
        return slots

    def lend(self, slots: Ints, map_some: Callable[[list[int]], Iterable[FileImage]]) -> tuple[NDArray[Any], Ints]:
        """The maps and their addresses, which stay valid for as long as the caller holds the maps."""
        with self._mutex:
            images, addresses = self._images[slots], self._addresses.take(slots, axis=0)
        if not addresses.all():
            missing = np.flatnonzero(addresses[:, 0] == 0).tolist()
            self._keep_at_most(MOST_MAPS - len(missing))
            for position, image in zip(missing, map_some(missing), strict=True):
                images[position], addresses[position] = image, (image.address, image.marks_address)
            kept = [position for position in missing if images[position].is_lasting]
            with self._mutex:
                self._images[slots[kept]], self._addresses[slots[kept]] = images[kept], addresses[kept]
        return images, addresses

    def release(self, names: Iterable[str]) -> None:
        with self._mutex:
            for name in names:
                if (slot := self._slots.get(name)) is not None:
                    self._images[slot], self._addresses[slot] = None, 0
                    self.releases += 1

    @classmethod
    def release_all(cls) -> None:
        cls._keep_at_most(0)

    @classmethod
    def release_passing(cls) -> None:
        """Those that are no longer `is_lasting`."""
        for maps in cls._all():
            with cls._mutex:
                passing = [slot for slot, image in enumerate(maps._images) if image and not image.is_lasting]
                maps._images[passing], maps._addresses[passing] = None, 0

    @classmethod
    def _keep_at_most(cls, count: int) -> None:
        """Drops maps at random. Dropping the oldest would leave none for the next pass over a very large table."""
        everywhere = cls._all()
        with cls._mutex:
            kept = [np.flatnonzero(maps._addresses[:, 0]) for maps in everywhere]
            share = 1 - max(count, 0) / max(sum(map(len, kept)), 1)
            for maps, slots in zip(everywhere, kept, strict=True) if share > 0 else ():
                dropped = np.random.default_rng().permutation(slots)[: math.ceil(share * len(slots))]
                maps._images[dropped], maps._addresses[dropped] = None, 0

    @classmethod
    def _all(cls) -> list["FileMaps"]:
        with cls._mutex:
            return list(cls._everywhere)
