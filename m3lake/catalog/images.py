"""Maps a lake's files for the scan. One in a bucket is mapped from the cache."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, cast

from m3lake.catalog.fetching import Wanted, fetch, needed_at_once
from m3lake.catalog.records import FileRecord
from m3lake.core.cancellation import stop_if_cancelled
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.jit.crc import crc32_at
from m3lake.jit.memory import request
from m3lake.parquet.checksums import BLOCK_BYTES
from m3lake.store.cache import CachedImage
from m3lake.store.maps import FileImage
from m3lake.store.urls import Url

DAMAGED = "its bytes are not those written"
_STEP_BYTES = 16 << 20


def mapped_files(places: Sequence[str | Url], records: Sequence[FileRecord]) -> list[FileImage]:
    """A file of format 1 has one checksum, so it is checked whole here. The scan checks others block by block."""
    files = [(_image_of(place, record), record) for place, record in zip(places, records, strict=True)]
    fetch([Wanted(image, record, needed_at_once(image, record)) for image, record in _in_buckets(files)])
    unchecked = sum(record.bytes for record in records if record.format == 1)
    with progress_bar("Checking files of format 1", unchecked, "B") if unchecked else nullcontext() as bar:
        for place, (image, record) in zip(places, files, strict=True) if unchecked else ():
            if record.format == 1:
                _check_whole(place, image, record, cast(Any, bar).update)
    return [image for image, _ in files]


def whole_images(places: Sequence[str | Url], records: Sequence[FileRecord]) -> list[FileImage]:
    """With every byte fetched and checked."""
    files = [(_image_of(place, record), record) for place, record in zip(places, records, strict=True)]
    lacking = [
        (image, record)
        for image, record in _in_buckets(files)
        if image.has_holes or _checksum(image, int) != record.crc32
    ]
    fetch([Wanted(image, record, [(0, record.bytes)]) for image, record in lacking])
    for image, record in lacking:
        _check_whole(image.url, image, record, int)
    return [image for image, _ in files]


def _image_of(place: str | Url, record: FileRecord) -> FileImage:
    marks = record.checksums_offset // BLOCK_BYTES + 1
    if isinstance(place, Url):
        return CachedImage(place, record.bytes, record.crc32, marks)
    return FileImage(place, record.bytes, marks)


def _in_buckets(files: list[tuple[FileImage, FileRecord]]) -> Iterator[tuple[CachedImage, FileRecord]]:
    return ((image, record) for image, record in files if isinstance(image, CachedImage))


def _check_whole(place: str | Url, image: FileImage, record: FileRecord, on_bytes: Callable[[int], object]) -> None:
    is_sound = _checksum(image, on_bytes) == record.crc32
    if not is_sound and isinstance(image, CachedImage):
        fetch([Wanted(image, record, [(0, record.bytes)])])
        is_sound = _checksum(image, int) == record.crc32
    if not is_sound:
        raise damage_error(place, DAMAGED)


def _checksum(image: FileImage, on_bytes: Callable[[int], object]) -> int:
    crc = 0
    for start in range(0, image.size, _STEP_BYTES):
        stop_if_cancelled()
        size = min(_STEP_BYTES, image.size - start)
        request(image.address, start, start + size)
        crc = crc32_at(image.address + start, size, crc)
        on_bytes(size)
    return crc


def damage_error(path: str | Url, cause: object) -> LakeError:
    return LakeError(f"{path} is damaged: {cause}. Restore it from a backup, unless verify can repair it.")
