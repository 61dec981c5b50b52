"""`m3lake live`."""

import os
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import click

import m3lake
from m3lake.cli.options import FOLDER, given_options, names
from m3lake.core.errors import LakeError, listing

if TYPE_CHECKING:
    from m3lake import Lake

_FEED_OPTIONS = ("append", "rate", "tables", "seed")
# A wrapper such as `timeout` passes one signal on twice, which must not cut the flush short.
_ECHO_SECONDS = 0.25


@click.command("live", short_help="Serve a page with a lake's newest rows and an XY chart.")
@click.argument("folder", type=FOLDER)
@click.option("--port", type=click.IntRange(0, 65_535), default=0, help="On 127.0.0.1. 0 takes any free one.")
@click.option(
    "--max-points", type=click.IntRange(1, 2**31 - 1), default=20_000_000, help="The most rows that the chart takes."
)
@click.option("--simulate", is_flag=True, help="Write a feed of made-up rows to a new or empty lake.")
@click.option("--append", is_flag=True, help="Let --simulate add to a lake that already holds rows.")
@click.option("--rate", type=float, default=25_000, help="The simulated messages a second.")
@click.option(
    "--tables",
    multiple=True,
    callback=names,
    default=["orders,executions"],
    metavar="NAME,...",
    help="What to simulate: orders, executions, quotes, trades.",
)
@click.option("--seed", type=int, default=0, help="Decides the simulated messages.")
def live_command(
    folder: Path, port: int, max_points: int, simulate: bool, append: bool, rate: float, tables: list[str], seed: int
) -> None:
    """Serve a page with the newest rows of the lake in FOLDER, and a chart of any two columns, until Ctrl-C.

    It shows the rows of a live writer in another process too. Without --simulate it writes nothing.
    """
    from m3lake.core.extras import require_extra

    for name in given_options():
        if name in _FEED_OPTIONS and not simulate:
            raise click.UsageError(f"--{name} is an option of the simulated feed. Add --simulate, or leave it out.")
    require_extra("views", "aiohttp", "The page")
    from m3lake.views.desk.server import Page, listen
    from m3lake.views.desk.source import Source

    if simulate:
        _check_feed(rate, tables, seed)
    # The port comes before the lake, so that nothing is made for a command that is refused.
    with listen(port) as listener, _stop_requests() as is_asked_to_stop, ExitStack() as running:
        lake = _lake_to_simulate(folder, append) if simulate else m3lake.open(folder)
        page = running.enter_context(Page(Source(lake), listener, max_points))
        live = running.enter_context(lake.live()) if simulate else None
        feed = running.enter_context(m3lake.SimulatedFeed(live, rate, tables=tables, seed=seed)) if live else None
        doing = f"Simulating {rate:,.10g} messages a second into" if feed else "Showing"
        click.echo(f"{doing} {lake.path}. Ctrl-C stops it. Open:", err=True)
        click.echo(page.url)
        # A feed that failed has stopped, and raises its error on the way out.
        while not is_asked_to_stop() and (not feed or feed.running):
            time.sleep(0.05)
    if live:
        click.echo(f"Stored {live.rows:,} simulated rows in {lake.path}.", err=True)


@contextmanager
def _stop_requests() -> Iterator[Callable[[], bool]]:
    """Ctrl-C only asks, so that it cannot land in the middle of a step. A second one ends the process at once."""
    asked_at: list[float] = []

    def ask(stop: int, _frame: object) -> None:
        asked_at.append(time.monotonic())
        if len(asked_at) == 1:
            # Not through `sys.stderr`, which the signal may have found in use.
            with suppress(OSError):
                os.write(2, b"\nStopping. Ctrl-C again does not wait.\n")
        elif asked_at[-1] - asked_at[0] > _ECHO_SECONDS:
            signal.signal(stop, signal.SIG_DFL)
            signal.raise_signal(stop)

    earlier = {stop: signal.signal(stop, ask) for stop in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield lambda: bool(asked_at)
    finally:
        # After a request the process is about to end, and Python's own handler would interrupt that with a traceback.
        if not asked_at:
            for stop, handler in earlier.items():
                signal.signal(stop, handler)


def _check_feed(rate: float, tables: list[str], seed: int) -> None:
    from m3lake.live.feed import check_rate
    from m3lake.synthetic.messages import Messages

    check_rate(rate)
    Messages(tables, 1, seed)


def _lake_to_simulate(folder: Path, append: bool) -> "Lake":
    from m3lake.catalog.manifest import lake_exists
    from m3lake.store.volumes import absolute

    lake = m3lake.open(folder) if lake_exists(absolute(folder)) else m3lake.create(folder)
    if lake.tables() and not append:
        raise LakeError(
            f"The lake at {lake.path} already holds {listing(lake.tables())}, and --simulate would add made-up rows "
            "to it. Name a new folder, or add --append if you mean that."
        )
    return lake
