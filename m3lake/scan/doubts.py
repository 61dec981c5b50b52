"""Warnings for a question that is valid, but most likely holds a typing error."""

import re
import sys
import warnings
from collections.abc import Collection
from pathlib import Path
from types import FrameType

from m3lake.catalog.snapshot import Snapshot
from m3lake.core.clock import date_of
from m3lake.core.errors import OutsideDatesWarning, UnknownNameWarning, listing

_PACKAGE = f"{Path(__file__).parents[1]}/"
_SEPARATORS = re.compile(r"[\W_]")


def warn_of_unknown(kind: str, unknown: Collection[str], known: Collection[str]) -> None:
    """It suggests names that differ only in case or punctuation. Any other ticker may be one letter away."""
    spellings = set(map(_plain, unknown))
    meant = sorted(name for name in known if _plain(name) in spellings)
    guess = f" Did you mean {listing(meant)}?" if meant else ""
    _warn(f"The lake has never held the {kind} {listing(sorted(map(str, unknown)))}.{guess}", UnknownNameWarning)


def warn_if_outside(snapshot: Snapshot, table: str, first_day: int, last_day: int, asked: str) -> None:
    """Of days that all lie before the lake's first or after its last."""
    # The table in hand mostly settles it, and the others' dates may take time to work out.
    own = snapshot.tables.get(table) if isinstance(table, str) else None
    if own and len(own.days) and first_day <= own.days[-1] and last_day >= own.days[0]:
        return
    ends = [day for own in snapshot.tables.values() for day in (*own.days[:1], *own.days[-1:])]
    if ends and (first_day > max(ends) or last_day < min(ends)):
        message = f"{asked} outside the lake's dates, which run from {date_of(min(ends))} to {date_of(max(ends))}."
        _warn(message, OutsideDatesWarning)


def _plain(name: str) -> str:
    return _SEPARATORS.sub("", name).casefold()


def _warn(message: str, category: type[Warning]) -> None:
    """It points at the user's line, however deep the operation is."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, category, stacklevel=depth)
