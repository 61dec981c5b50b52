"""Expands a pattern. Python's `glob` passes over a folder that it cannot list, and so over that folder's ticks."""

import glob
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase

from m3lake.store.storage import Location


def matches(pattern: Location, is_left_out: Callable[[Location], bool]) -> list[Location]:
    """In order of name. Raises OSError for a folder that could hold a match, unless it `is_left_out`."""
    found: list[Location] = [*pattern.parents][-1:]
    for part in pattern.parts[len(pattern.parts) - len(pattern.parents) :]:
        folders = [path for path in found if path.is_dir() and not is_left_out(path)]
        if part == "**":
            found = [below for folder in folders for below in _folders_from(folder, is_left_out, frozenset())]
        elif glob.has_magic(part):
            found = [entry for folder in folders for entry in folder.iterdir() if _is_match(entry.name, part)]
        else:
            found = [folder / part for folder in folders if (folder / part).exists()]
    return sorted(set(found), key=str)


def _is_match(name: str, part: str) -> bool:
    return fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))


def _folders_from(
    folder: Location, is_left_out: Callable[[Location], bool], above: frozenset[Location]
) -> Iterator[Location]:
    # A link could lead in a circle.
    if (real := folder.resolve()) not in above and not is_left_out(folder):
        yield folder
        for entry in folder.iterdir():
            if _is_match(entry.name, "*") and entry.is_dir():
                yield from _folders_from(entry, is_left_out, above | {real})
