"""Times a release and this checkout in turns, on the same requests, and compares their answers.

python -m tests.benchmarks.against_release LAKE --release PYTHON --release-lake ITS_LAKE

Each side reads a lake that it generated itself, with the same arguments. "kernels" is what the checkout would take
with no Python at all, and every core busy.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import click
import numpy as np
import polars as pl

import m3lake
from m3lake.bench.checks import difference
from m3lake.bench.requests import Request
from tests.benchmarks.join_work import WORK, drawn_arguments, join_request
from tests.benchmarks.kernel_time import least_seconds
from tests.benchmarks.measuring import LAKE, folder_option, writable_copy
from tests.benchmarks.workloads import READ_OPERATIONS, drawn_requests

_SEVEN = (*READ_OPERATIONS, "nbbo")
_READS = {"read_times": ["time", "bid", "ask"], "read_symbols": ["symbol", "bid", "ask"]}
CASES = (*_READS, *_SEVEN, "write_nbbo", *WORK, "asof_computed_nbbo", "markouts")
# These run on each side's own copy of the lake, which has the last date's NBBO as that side stores it.
_WITH_STORED_NBBO = ("write_nbbo", "asof_nbbo", "markouts")
_LEAST_PASSES, _MOST_PASSES = 3, 25

# Both sides run this, so it can use only calls that the release has too.
_SERVER = """
import functools, pickle, sys, time, m3lake
opened = functools.cache(m3lake.open)
def reply(value):
    pickle.dump(value, sys.stdout.buffer)
    sys.stdout.flush()
reply(m3lake.__file__)
while sys.stdin.buffer.peek():
    path, operation, arguments, answer_path = pickle.load(sys.stdin.buffer)
    call = getattr(opened(path), operation)
    started = time.perf_counter()
    answer = call(**arguments)
    seconds = time.perf_counter() - started
    if answer_path:
        answer.write_ipc(answer_path)
    del answer
    reply(seconds)
"""


class Side:
    """A process with one version of the package, which makes the calls that it is sent."""

    def __init__(self, name, python, environment, folder, stack):
        self.name, self.folder = name, Path(folder, name)
        self.folder.mkdir()
        # It starts in an empty folder, because Python imports from the one that it starts in.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = stack.enter_context(
            subprocess.Popen([python, "-c", _SERVER], cwd=self.folder, env=environment, **pipes)
        )
        self.package = Path(self._reply()).parent
        self._copy = None

    def with_stored_nbbo(self, lake):
        if self._copy is None:
            self._copy = writable_copy(lake, self.folder / "lake")
            self.seconds(self._copy, Request("write_nbbo", {"dates": lake.dates("quotes")[-1]}))
        return self._copy

    def seconds(self, path, request, answer_path=None):
        with suppress(BrokenPipeError):
            pickle.dump((path, request.operation, request.arguments, answer_path), self._process.stdin)
            self._process.stdin.flush()
        return self._reply()

    def answer(self, path, request):
        answer_path = self.folder / "answer.arrow"
        self.seconds(path, request, answer_path)
        answer = pl.read_ipc(answer_path)
        answer_path.unlink()
        return answer

    def _reply(self):
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            raise click.ClickException(f"The process of the {self.name} ended. Its error is above.") from None


@click.command(help=__doc__.splitlines()[0])
@click.argument("lake", type=LAKE)
@click.option("--release", required=True, type=click.Path(exists=True, dir_okay=False), help="The release's Python.")
@click.option("--release-lake", type=LAKE, help="By default LAKE, which must then be in the release's format.")
@click.option("--release-cache", type=click.Path(file_okay=False, resolve_path=True), help="Its NUMBA_CACHE_DIR.")
@click.option("--only", multiple=True, default=["*"], help=f"Names or patterns. The cases are {', '.join(CASES)}.")
@click.option("--requests", default=5, show_default=True, type=click.IntRange(1), help="Different ones for each case.")
@click.option("--seconds", default=4.0, show_default=True, help="How long to go on with a case after three passes.")
@folder_option
def main(lake, release, release_lake, release_cache, only, requests, seconds, folder):
    cases = [case for case in CASES if any(fnmatchcase(case, pattern) for pattern in only)]
    if not cases:
        raise click.BadParameter(f"It matches none of {', '.join(CASES)}.", param_hint="--only")
    lakes = [m3lake.open(release_lake or lake), m3lake.open(lake)]
    lake, ratios = lakes[1], {}
    theirs = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    theirs |= {"NUMBA_CACHE_DIR": release_cache} if release_cache else {}
    ours = os.environ | {"PYTHONPATH": str(Path(m3lake.__file__).parents[1])}
    with tempfile.TemporaryDirectory(dir=folder) as temporary, ExitStack() as stack:
        side = partial(Side, folder=Path(temporary).absolute(), stack=stack)
        sides = [side("release", Path(release).absolute(), theirs), side("checkout", sys.executable, ours)]
        click.echo(f"{lake.path}, warm. The release is {sides[0].package}, and the checkout {sides[1].package}.")
        click.echo(f"{'median ms':20}{'release':>10}{'checkout':>10}{'kernels':>10}{'release / checkout':>20}")
        for case in cases:
            paths = [
                side.with_stored_nbbo(own) if case in _WITH_STORED_NBBO else own.path
                for side, own in zip(sides, lakes, strict=True)
            ]
            drawn = _requests_of(lake, case, requests)
            if problem := _problem(sides, paths, drawn):
                click.echo(f"{case:20}WRONG: {problem}")
                continue
            before, after = _milliseconds(sides, paths, drawn, seconds)
            ratios[case] = before / after
            kernels = _kernel_milliseconds(m3lake.open(paths[1]), drawn)
            click.echo(f"{case:20}{before:10,.2f}{after:10,.2f}{kernels:10,.2f}{ratios[case]:19.2f}x")
    if ratios.keys() >= set(_SEVEN):
        click.echo(f"{'the seven operations, geometric mean':50}{geometric_mean(map(ratios.get, _SEVEN)):19.2f}x")
    if len(ratios) < len(cases):
        raise click.ClickException("Some answers differ, or are empty.")
    worst = min(ratios, key=ratios.get)
    click.echo(f"{f'the worst, {worst}':50}{ratios[worst]:19.2f}x")


def _requests_of(lake, case, count):
    date = lake.dates("quotes")[-1]
    if case in READ_OPERATIONS:
        return drawn_requests(lake, case, count)
    if case in _READS:
        baskets = [request.arguments["symbols"] for request in drawn_requests(lake, "high_bid", count)]
        return [Request("read", {"table": "quotes", "symbols": basket, "columns": _READS[case]}) for basket in baskets]
    if case in WORK:
        return [join_request(case, date, arguments[0]) for arguments in drawn_arguments(lake, case, count)]
    if case == "nbbo":
        return [Request("nbbo", {"symbols": None, "dates": date})]
    if case == "write_nbbo":
        return [Request("write_nbbo", {"dates": date})]
    trades = [lake.trades(basket, date, date) for (basket,) in drawn_arguments(lake, "bars", count)]
    if case == "asof_computed_nbbo":
        return [join_request("asof_nbbo", date, own.select("symbol", "time")) for own in trades]
    fills = [own.select("symbol", "time", "price", side=1) for own in trades]
    return [Request("markouts", {"fills": own, "horizons": ["0s", "1s", "1m"]}) for own in fills]


def _problem(sides, paths, requests):
    """How the two sides' answers differ, if they do. Asking also compiles their kernels and fills the page cache."""
    for request in requests:
        if request.operation == "write_nbbo":
            date = request.arguments["dates"]
            columns = ["symbol", "time", "bid", "bid_size", "ask", "ask_size"]
            request = Request("read", {"table": "nbbo", "start": date, "end": date, "columns": columns})
        expected, answer = (side.answer(path, request) for side, path in zip(sides, paths, strict=True))
        if expected.is_empty():
            return "the request matches no tick, so it checks nothing"
        # A later version may add columns.
        if problem := difference(answer.select(pl.selectors.by_name(expected.columns, require_all=False)), expected):
            return problem
    return None


def _milliseconds(sides, paths, requests, seconds):
    """For each side, the mean over the requests of their median times. The sides take turns to go first."""
    passes = []
    while len(passes) < _LEAST_PASSES or (len(passes) < _MOST_PASSES and np.sum(passes) < seconds):
        times = np.empty((len(requests), len(sides)))
        for nth, request in enumerate(requests):
            for side in np.roll(range(len(sides)), len(passes) + nth):
                times[nth, side] = sides[side].seconds(paths[side], request)
        passes.append(times)
    return np.median(passes, axis=0).mean(axis=0) * 1000


def _kernel_milliseconds(lake, requests):
    calls = [partial(getattr(lake, request.operation), **request.arguments) for request in requests]
    return np.median([[*map(least_seconds, calls)] for _ in range(_LEAST_PASSES)], axis=0).mean() * 1000


if __name__ == "__main__":
    main()
