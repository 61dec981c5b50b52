"""What a process needs to reach object storage: the provider's options, and a local cache. Neither is stored."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path

from m3lake.core.errors import LakeError

StorageOptions = Mapping[str, str | int | bool] | None
# A folder, or a folder and a size.
CacheArgument = str | os.PathLike[str] | tuple[str | os.PathLike[str] | None, int | float | str] | None

_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12, "KI": 2**10, "MI": 2**20, "GI": 2**30, "TI": 2**40}
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([KMGT]I?|)B\s*", re.IGNORECASE)
_DEFAULT_CACHE_BYTES = 10**10


@dataclass(frozen=True)
class Access:
    options: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    # None leaves it to each process, because a cluster's workers have other homes than its client.
    chosen_folder: Path | None = None
    cache_bytes: int = _DEFAULT_CACHE_BYTES

    @classmethod
    def checked(cls, storage_options: StorageOptions, cache: CacheArgument) -> "Access":
        folder, size = cache if isinstance(cache, tuple | list) and len(cache) == 2 else (cache, _DEFAULT_CACHE_BYTES)
        return cls(_checked_options(storage_options), _checked_folder(folder), _checked_size(size))

    @property
    def cache_folder(self) -> Path:
        if self.chosen_folder:
            return self.chosen_folder
        return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "m3lake", "objects").expanduser()


def _checked_options(given: StorageOptions) -> tuple[tuple[str, str], ...]:
    """No message shows a value, which may be a secret."""
    if given is None:
        return ()
    if not isinstance(given, Mapping):
        raise LakeError("storage_options is not a dict. Give one such as {'region': 'eu-west-1'}, or None.")
    for name, value in given.items():
        if not isinstance(name, str) or not isinstance(value, str | int):
            raise LakeError(f"storage_options has a {type(value).__name__} for {name!r}. Give each option as text.")
    return tuple(
        sorted((name.lower(), own if isinstance(own, str) else str(own).lower()) for name, own in given.items())
    )


def _checked_folder(folder: object) -> Path | None:
    if folder is None:
        return None
    if not isinstance(folder, str | os.PathLike) or not os.fspath(folder) or re.search(r"\0|^\w+:/", str(folder)):
        raise LakeError("cache must be a local folder, or a folder and a size, such as ('/scratch/ticks', '50GB').")
    return Path(folder).expanduser().resolve()


def _checked_size(size: object) -> int:
    if isinstance(size, str) and (found := _SIZE.fullmatch(size)):
        return int(float(found[1]) * _UNITS[found[2].upper()])
    if isinstance(size, Real) and not isinstance(size, bool) and 0 <= float(size) < 2**63:
        return int(float(size))
    raise LakeError(f"cache has the size {size!r}. Give bytes, or text such as '50GB'.")
