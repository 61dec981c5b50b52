"""The two write benchmarks. Each run of one gets a new scratch lake."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import polars as pl

from m3lake.bench.checks import difference
from m3lake.bench.requests import Request
from m3lake.bench.scratch import link_quotes, scratch_lake
from m3lake.bench.survey import Survey, survey_of
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.segments import Segments
from m3lake.core.clock import date_of, day_number
from m3lake.lake import Lake, internals_of
from m3lake.synthetic.dataset import MARKET, Dataset, trading_days
from m3lake.synthetic.generation import write_days
from m3lake.write.stored import StoredFile

_CHECKED_SYMBOLS_PER_CLASS = 5
_NBBO_COLUMNS = ["symbol", "time", "bid", "bid_size", "ask", "ask_size"]


@dataclass(frozen=True)
class NbboWrite:
    scratch: Lake
    request: Request
    engine: str

    @property
    def inputs(self) -> list[Segments]:
        return [internals_of(self.scratch).catalog.snapshot().table("quotes").segments]

    def __call__(self) -> None:
        self.request.answer(self.scratch, self.engine)

    def rows(self) -> int:
        return _rows_in(self.scratch, "nbbo")

    def stored(self, symbols: list[str]) -> pl.DataFrame:
        return self.scratch.read("nbbo", symbols, columns=_NBBO_COLUMNS)


@dataclass(frozen=True)
class QuoteWrite:
    scratch: Lake
    dataset: Dataset
    day: int

    @property
    def inputs(self) -> list[Segments]:
        return []

    def __call__(self) -> None:
        catalog, each = internals_of(self.scratch).catalog, internals_of(self.scratch).runner.map
        write_days(catalog, self.dataset, [self.day], each, ("quotes",), show_progress=False)

    def rows(self) -> int:
        return _rows_in(self.scratch, "quotes")

    def problem(self, against: str) -> str | None:
        """Whether a second engine finds every quote, and reads the same values as the library's own decoder."""
        scratch, date = self.scratch, date_of(self.day)
        catalog = internals_of(scratch).catalog
        files = [StoredFile.of(catalog, record) for record in catalog.files("quotes")]
        counted = sum(internals_of(scratch).runner.map(_rows_by_polars, files))
        expected = self.dataset.ticks_on("quotes", self.day)
        if counted != expected:
            return f"{counted:,} quotes, not {expected:,}"
        symbols = _checked_symbols(survey_of(scratch))
        return difference(scratch.stats(symbols, date, date), scratch.stats(symbols, date, date, engine=against))


@contextmanager
def prepared_write(lake: Lake, survey: Survey, request: Request, engine: str) -> Iterator[NbboWrite | QuoteWrite]:
    day = day_number(request.arguments["dates"][0])
    if request.operation == "write_nbbo":
        with scratch_lake(internals_of(lake).catalog, lake.timezone, lake.day_starts) as catalog:
            link_quotes(internals_of(lake).catalog, catalog, day)
            yield NbboWrite(_on_same_runner(catalog, lake), request, engine)
    else:
        with scratch_lake(internals_of(lake).catalog, MARKET["timezone"]) as catalog:
            yield QuoteWrite(_on_same_runner(catalog, lake), *_day_to_generate(survey, day))


def nbbo_check(survey: Survey, request: Request) -> Request:
    """The read whose answer a written NBBO must hold."""
    return Request("nbbo", {"symbols": _checked_symbols(survey), "dates": request.arguments["dates"]})


def rehearse_write(lake: Lake, operation: str, engine: str) -> None:
    """Run a write's code on a few ticks."""
    day = trading_days(MARKET["base_year"])[-1]
    with scratch_lake(internals_of(lake).catalog, MARKET["timezone"]) as catalog:
        scratch = _on_same_runner(catalog, lake)
        QuoteWrite(scratch, Dataset(20, 2_000, "walk", 0), day)()
        if operation == "write_nbbo":
            scratch.write_nbbo(date_of(day), engine=engine)


def _checked_symbols(survey: Survey) -> list[str]:
    """A few of each class, across the alphabet. A whole day can be too much for a second engine's memory."""
    return [
        name
        for positions in survey.symbol_classes
        for name in survey.names(positions[:: max(len(positions) // _CHECKED_SYMBOLS_PER_CLASS, 1)])
    ]


def _rows_by_polars(file: StoredFile) -> int:
    return int(pl.scan_parquet(str(file.path), glob=False).select(pl.len()).collect().item())


def _rows_in(scratch: Lake, table: str) -> int:
    return int(internals_of(scratch).catalog.snapshot().table(table).segments.rows.sum())


def _on_same_runner(catalog: Catalog, lake: Lake) -> Lake:
    return Lake(catalog, internals_of(lake).runner)


def _day_to_generate(survey: Survey, day: int) -> tuple[Dataset, int]:
    """A generated lake's own day. For an imported lake, a synthetic day with as many symbols and quotes."""
    if survey.dataset:
        return Dataset(**survey.dataset), day
    quotes = int(survey.snapshot.table("quotes").segments.between_days(day, day).rows.sum())
    symbols = sum(map(len, survey.symbol_classes))
    return Dataset(symbols, quotes, "walk", 0), trading_days(MARKET["base_year"])[-1]
