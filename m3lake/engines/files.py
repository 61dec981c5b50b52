"""Local files for DuckDB and Polars, which then need no extension or keys to read a bucket."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from m3lake.catalog.images import whole_images
from m3lake.catalog.segments import Segments
from m3lake.core.errors import explaining_os_errors
from m3lake.store.urls import Url
from m3lake.store.volumes import Volume

_BYTES_AT_A_TIME = 256 << 20


@contextmanager
def on_drives(segments: Segments) -> Iterator[Segments]:
    """The same segments, with copies of those in buckets. The cache may evict its own files at any time."""
    if not len(positions := np.flatnonzero(segments.in_buckets)):
        yield segments
        return
    groups = np.flatnonzero(np.diff(segments.facts["bytes"][positions].cumsum() // _BYTES_AT_A_TIME)) + 1
    with tempfile.TemporaryDirectory(prefix="m3lake-") as folder:
        for own in np.split(positions, groups):
            _copy(segments[own], Path(folder))
        volumes = [Volume(folder) if isinstance(own.folder, Url) else own for own in segments.volumes]
        yield replace(segments, volumes=volumes, are_copies=True)


def _copy(segments: Segments, folder: Path) -> None:
    places = [*map(segments.place, range(len(segments)))]
    for record, image in zip(segments.records, whole_images(places, [*segments.records]), strict=True):
        with explaining_os_errors(f"copy a file to {folder}"):
            (path := folder / record.relative_path).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image.buffer())
