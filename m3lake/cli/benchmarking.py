"""`m3lake demo`, `m3lake bench` and `m3lake compare`."""

import shlex
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import m3lake
from m3lake.cli.options import FOLDER, cluster_option, given_options, names, numbers
from m3lake.core.errors import explaining_os_errors
from m3lake.core.specs import load_spec

if TYPE_CHECKING:
    from m3lake.bench import Comparison, Report
    from m3lake.bench.adhoc.report import AdhocReport
    from m3lake.bench.demo.report import DemoReport
    from m3lake.bench.live_suite import LiveReport

_save_option = click.option("--save", type=FOLDER, help="Also write the report here, with an HTML page of charts.")


@click.command("demo", short_help="Show what m3lake does and how fast, in about a minute.")
@click.argument("folder", type=FOLDER, default="m3lake-demo")
@click.option(
    "--profile",
    type=click.Choice(list(load_spec("profiles")["profiles"])),
    help="Generate all of this profile. [default: the last month of year]",
)
@click.option("--runs", type=int, default=5, help="How often each request is timed.")
@_save_option
def demo_command(folder: Path, profile: str | None, runs: int, save: Path | None) -> None:
    """Generate a month of ticks in FOLDER (./m3lake-demo by default, 0.7 GB), and time m3lake beside DuckDB and Polars.

    It runs the seven operations cold and warm, a few ad hoc queries and a user's kernel, checks the answers, and ends
    with a summary. It takes about a minute on two cores. The first run on a machine also compiles the kernels, which
    takes about as long again. If a request fails or an answer is wrong, the exit status is 1.
    """
    from m3lake.bench.demo.running import run_demo

    _check_writable(save)
    report = run_demo(folder, profile, runs, partial(click.echo, err=True))
    _show(report, save)
    if report.problems:
        raise click.ClickException("A request failed or gave a wrong answer. The report lists it.")
    quoted = shlex.quote(str(folder))
    click.echo(f'Next:  m3lake sql {quoted} "SELECT * FROM trades LIMIT 5"', err=True)
    click.echo(f"       m3lake bench {quoted} --save m3lake-report", err=True)


@click.command("bench", short_help="Run a benchmark suite on a lake.")
@click.argument("folder", type=FOLDER)
@click.option(
    "--suite", type=click.Choice([*load_spec("suites")["suites"], "adhoc", "live"]), default="antuco", help="The suite."
)
@click.option(
    "--engines",
    multiple=True,
    callback=names,
    default=["numba"],
    metavar="NAME,...",
    help="Which to time. Give numba,duckdb,polars to see them side by side.",
)
@click.option(
    "--only",
    multiple=True,
    callback=names,
    metavar="ID,...",
    help="IDs (10T.MKTSNAP), workloads (STATS-UI) or patterns ('*HIBID'). For adhoc: queries. For live: views, ingest.",
)
@click.option("--writes/--no-writes", default=True, help="Whether to run 1T.NBBO and 1T.WRITE.")
@click.option("--runs", type=int, default=5, help="How often each benchmark is timed, with new requests.")
@click.option("--seed", type=int, default=0, help="Decides the requests.")
@click.option(
    "--clients",
    multiple=True,
    callback=numbers,
    metavar="COUNT,...",
    help="From 1 to 450, for the reads that --only names, or else for the multi-client benchmarks.",
)
@click.option("--threads", type=int, help="Requests served at once, and the Numba engine's threads. [default: cores]")
@click.option(
    "--cache",
    type=click.Choice(["cold", "keep", "warm"]),
    help="Before each run: clear the caches, leave them, or make its requests once untimed. [default: the suite's]",
)
@click.option("--preload", metavar="SIZE", help="Load the newest files first, up to a size such as 8GB; 0 for none.")
@click.option("--checks", default="2", metavar="COUNT|all", help="Requests per benchmark that a second engine checks.")
@click.option("--pretest/--no-pretest", default=True, help="Whether to measure each volume's read rates first.")
@cluster_option
@_save_option
def bench_command(folder: Path, checks: str, cluster: Any, save: Path | None, **options: Any) -> None:
    """Run a suite on the lake in FOLDER, and print its report card. The lake is left as it was.

    If a request fails or an answer is wrong, the report says so and the exit status is 1.

    The adhoc suite times queries through scan and sql, beside DuckDB and Polars on the raw files. The live suite
    times the page in headless Chromium, and a feed, on a scratch lake on the same volumes. Of the options, these two
    take --only, --runs, --seed and --save.
    """
    from m3lake import bench

    lake = m3lake.open(folder, cluster=cluster)
    _check_writable(save)
    if options["suite"] == "live":
        _run_live_suite(lake, save, _basic_options(options))
    elif options["suite"] == "adhoc":
        _run_adhoc_suite(lake, save, _basic_options(options))
    else:
        _show_report(bench.run(lake, checks=int(checks) if checks.isdecimal() else checks, **options), save)


@click.command("compare", short_help="Compare two saved benchmark reports.")
@click.argument("before", type=click.Path(path_type=Path))
@click.argument("after", type=click.Path(path_type=Path))
@_save_option
def compare_command(before: Path, after: Path, save: Path | None) -> None:
    """Compare the reports that --save wrote to the folders BEFORE and AFTER, with ratios."""
    from m3lake import bench

    _show(bench.compare(before, after), save)


def _basic_options(options: dict[str, Any]) -> dict[str, Any]:
    """The options that the ad hoc and live suites take. Any other that the user gave is refused."""
    basic = {name: options[name] for name in ("only", "runs", "seed")}
    for name in given_options():
        if name not in {"suite", "save", *basic}:
            raise click.UsageError(f"--{name} means nothing to the {options['suite']} suite. Leave it out.")
    return basic


def _run_adhoc_suite(lake: "m3lake.Lake", save: Path | None, options: dict[str, Any]) -> None:
    from m3lake.bench.adhoc.running import run_adhoc_suite

    report = run_adhoc_suite(lake, **options)
    _show(report, save)
    if report.problems:
        raise click.ClickException("A query failed or gave a wrong answer. The report lists it.")


def _run_live_suite(lake: "m3lake.Lake", save: Path | None, options: dict[str, Any]) -> None:
    from m3lake.bench.live_suite import run_live_suite

    report = run_live_suite(lake, **options)
    _show(report, save)
    if report.views.problems:
        raise click.ClickException("A check of the page or of the stored rows failed. The report lists it.")


def _check_writable(save: Path | None) -> None:
    """Before a long run, not after it."""
    if save:
        path = save.expanduser().absolute()
        nearest = next(folder for folder in (path, *path.parents) if folder.exists())
        with explaining_os_errors(f"save a report in {save}"):
            tempfile.TemporaryFile(dir=nearest).close()


def _show_report(report: "Report", save: Path | None) -> None:
    _show(report, save)
    if count := report.failures.height:
        raise click.ClickException(f"{count:,} of the requests failed or gave a wrong answer. The report lists them.")


def _show(report: "Report | Comparison | AdhocReport | DemoReport | LiveReport", save: Path | None) -> None:
    for number, line in enumerate(str(report).splitlines()):
        click.secho(line, bold=(number == 1 or line.startswith("── ")) or None)
    if save:
        click.echo(f"\nSaved in {report.save(save)}", err=True)
