"""Turns quote sizes in round lots into shares."""

import threading
from collections.abc import Iterator
from contextlib import suppress

import polars as pl

from m3lake.core.clock import date_of, day_number
from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.core.frames import BadValueError, refuse_where
from m3lake.importers import numbers
from m3lake.importers.formats import Format, Lots, header_key, known_formats
from m3lake.importers.sources import Source, find_sources
from m3lake.importers.text_file import TextFile
from m3lake.store.buckets import ForbiddenError
from m3lake.store.storage import Location, entries_of

_FOLDERS_ABOVE = 3


class LotSizes:
    """For one file. The caller's size comes first, then the master file's, then what the format knows."""

    def __init__(self, format: Format, given: float | None, source: Source, others: list[Source]) -> None:
        self._format, self._given, self._source, self._others = format, given, source, others
        self._masters: dict[int, dict[str, float]] = {}
        self._mutex = threading.Lock()

    def shares_per_unit(self, symbols: pl.Series, days: pl.Series, sizes: pl.Series) -> pl.Series | float:
        lots = self._format.lots
        if lots is None:
            return float(self._given or 1)
        in_lots = days < day_number(lots.until)
        if not in_lots.any():
            return 1.0
        if self._format.lots_or_shares and self._given is None:
            refuse_where(
                in_lots,
                sizes,
                f"before {lots.until} this vendor's quote sizes exist both in round lots and in shares. "
                "Give lot_size=100 if they are lots, or lot_size=1 if they are shares.",
            )
        per_lot = pl.repeat(float(self._given or lots.size), len(days), eager=True)
        # Where the caller had to say that the sizes are lots, that does not say that all lots are alike.
        if self._given is None or (self._format.lots_or_shares and self._given == lots.size):
            for day in days.filter(in_lots).unique():
                unusual = {
                    name: size for name, size in (lots.smaller | self._master(lots, day)).items() if size != lots.size
                }
                for size in set(unusual.values()):
                    names = [name for name, own in unusual.items() if own == size]
                    if (theirs := symbols.is_in(names).fill_null(False)).any():
                        per_lot = per_lot.set(theirs & (days == day), float(size))
        return per_lot.set(~in_lots.fill_null(False), 1.0)

    def _master(self, lots: Lots, day: int) -> dict[str, float]:
        with self._mutex:
            if day not in self._masters:
                name = lots.master_file.format(date=date_of(day))
                master = next((each for each in self._others if each.file_name.upper().startswith(name)), None)
                master = master or self._master_nearby(name)
                self._masters[day] = {} if master is None else self._read_master(lots, master)
            return self._masters[day]

    def _master_nearby(self, name: str) -> Source | None:
        """Beside the file, or where NYSE keeps it: in folders for the product, its year and its month."""
        own_folder, *above = self._source.path.absolute().parents
        with explaining_os_errors(f"list the folder of {self._source}"):
            paths = list(_named_below(own_folder, name))
        for folder in above[:_FOLDERS_ABOVE]:
            # These are not the caller's choice, and may be closed to them.
            with suppress(PermissionError, ForbiddenError):
                paths = paths or list(_named_below(folder, name))
        return find_sources(paths, [])[0] if paths else None

    def _read_master(self, lots: Lots, master: Source) -> dict[str, float]:
        keys = [header_key(lots.master_symbol), header_key(lots.master_size)]
        sizes: dict[str, float] = {}
        format = known_formats()[lots.format]
        with master.open() as stream:
            file = TextFile(stream, keys)
            file.trailer_word = format.trailer
            names = [name for key in keys for name in file.names if header_key(name) == key]
            if len(names) != len(keys):
                raise LakeError(
                    f"The master file {master} needs the columns {lots.master_symbol} and {lots.master_size}. "
                    "Fetch it again, or give lot_size=."
                )
            for block in file.blocks():
                symbols, texts = pl.DataFrame(block.load(names))
                try:
                    per_lot = numbers.floats(texts, None)
                except BadValueError as error:
                    raise LakeError(f"{master}, {block.place(error.row)}: {error.problem}") from None
                known = (per_lot > 0) & symbols.is_not_null()
                sizes.update(zip(with_suffix(symbols, format).filter(known), per_lot.filter(known), strict=True))
        return sizes


def _named_below(folder: Location, name: str) -> Iterator[Location]:
    """Files whose names start with `name`, by way of folders whose names `name` starts with."""
    for entry in entries_of(folder):
        if name.startswith(entry.name.upper()) and entry.is_dir():
            yield from _named_below(entry, name)
        elif entry.name.upper().startswith(name) and entry.is_file():
            yield entry


def with_suffix(symbols: pl.Series, format: Format) -> pl.Series:
    """Trimmed, and with a point before any suffix, as in `BRK.B`."""
    symbols = symbols.str.strip_chars()
    if format.suffix_after and symbols.str.contains(format.suffix_after, literal=True).any():
        return symbols.str.replace_all(f"[{format.suffix_after}]+", ".")
    return symbols
