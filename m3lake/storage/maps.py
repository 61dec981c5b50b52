"""Memory maps of a lake's files, made on first use and kept under a process-wide cap."""

import ctypes
import mmap
import os
import threading
import uuid
import weakref
from collections.abc import Callable, Iterable
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from m3lake.core.arrays import Ints
from m3lake.core.errors import LakeError

# Linux allows a process 65,530 maps. Running tasks keep theirs after a release, so leave them room.
MOST_MAPS = 30_000

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


class _Map:
    """Python's `mmap` holds a descriptor for each map, and pyarrow's reads the start of each file ahead."""

    __slots__ = ("address", "size")

    def __init__(self, address: int, size: int) -> None:
        self.address, self.size = address, size

    def __del__(self, unmap: Any = _libc.munmap) -> None:
        unmap(self.address, self.size)


def map_file(path: str, expected_bytes: int) -> pa.Buffer:
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            size = os.fstat(file.fileno()).st_size
            if size != expected_bytes:
                raise LakeError(
                    f"{path} has {size} bytes where the lake wrote {expected_bytes}. Restore it from a backup."
                )
            address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, file.fileno(), 0)
            if address == -1:
                raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    except OSError as error:
        raise LakeError(f"Cannot read {path}. Mount its volume, or attach it if it has moved. ({error})") from error
    # Default read-ahead fetches many times the bytes that one symbol's rows take.
    _libc.madvise(address, size, mmap.MADV_RANDOM)
    return pa.foreign_buffer(address, size, _Map(address, size))


class FileMaps:
    """Each file has a slot in two arrays, so that finding thousands of maps is one array lookup."""

    _everywhere: ClassVar["weakref.WeakSet[FileMaps]"] = weakref.WeakSet()
    _mutex: ClassVar[threading.Lock] = threading.Lock()

    def __init__(self) -> None:
        # Workers keep maps of their own under this identity, and drop them when the count of releases moves on.
        self.identity, self.releases = uuid.uuid4().bytes, 0
        self._slots: dict[str, int] = {}
        self._images: NDArray[Any] = np.empty(0, object)
        self._addresses: Ints = np.empty(0, np.int64)
        with self._mutex:
            self._everywhere.add(self)

    def slots_for(self, names: Iterable[str]) -> list[int]:
        with self._mutex:
            slots = [self._slots.setdefault(name, len(self._slots)) for name in names]
            if added := len(self._slots) - len(self._images):
                self._images = np.append(self._images, np.empty(added, object))
                self._addresses = np.append(self._addresses, np.zeros(added, np.int64))
        return slots

    def lend(self, slots: Ints, map_nth: Callable[[int], pa.Buffer]) -> tuple[NDArray[Any], Ints]:
        """The maps and their addresses, which stay valid for as long as the caller holds the maps."""
        with self._mutex:
            images, addresses = self._images[slots], self._addresses[slots]
        if not addresses.all():
            missing = np.flatnonzero(addresses == 0)
            if sum(np.count_nonzero(maps._addresses) for maps in self._all()) + len(missing) > MOST_MAPS:
                self.release_all()
            for position in missing.tolist():
                images[position] = image = map_nth(position)
                addresses[position] = image.address
            with self._mutex:
                self._images[slots], self._addresses[slots] = images, addresses
        return images, addresses

    def release(self, names: Iterable[str]) -> None:
        with self._mutex:
            for name in names:
                if (slot := self._slots.get(name)) is not None:
                    self._images[slot], self._addresses[slot] = None, 0
                    self.releases += 1

    @classmethod
    def release_all(cls) -> None:
        for maps in cls._all():
            with cls._mutex:
                maps._images[:], maps._addresses[:] = None, 0

    @classmethod
    def _all(cls) -> list["FileMaps"]:
        with cls._mutex:
            return list(cls._everywhere)
