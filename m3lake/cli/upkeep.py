"""`m3lake versions`, `verify`, `salvage`, `compact`, `rebalance`, `attach` and `vacuum`."""

from pathlib import Path
from typing import Any

import click

import m3lake
from m3lake.cli.options import FOLDER_OR_URL, cluster_option


@click.command("versions")
@click.argument("folder", type=FOLDER_OR_URL)
def versions_command(folder: Path) -> None:
    """List the versions that a lake can still open."""
    click.echo(f"{'version':>7}  {'time':19}  {'action':10}{'rows':>16}{'files added':>13}{'removed':>9}")
    for version, time, action, rows, added, removed in m3lake.open(folder).versions().iter_rows():
        click.echo(f"{version:7}  {time:%Y-%m-%d %H:%M:%S}  {action:10}{rows:+16,}{added:13,}{removed:9,}")


@click.command("verify", short_help="Check every byte of a lake.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.option("--repair", is_flag=True, help="Rebuild damaged indexes, and salvage a damaged live log.")
@cluster_option
def verify_command(folder: Path, repair: bool, cluster: Any) -> None:
    """Check every byte of the lake in FOLDER, and print a line for each problem. Exits with 1 if there is any."""
    from m3lake.core.quantities import counted

    problems = m3lake.open(folder, cluster=cluster).verify(repair=repair)
    click.echo("\n".join(problems) or "The lake is sound.")
    if problems:
        raise m3lake.LakeError(f"The lake has {counted(len(problems), 'problem')}.")


@click.command("salvage", short_help="Go on after the newest manifests are lost, and keep their files.")
@click.argument("folder", type=FOLDER_OR_URL)
@cluster_option
def salvage_command(folder: Path, cluster: Any) -> None:
    """Let the lake in FOLDER go on from its last manifest. Files that no version lists are set aside, and printed."""
    from m3lake.core.quantities import counted

    kept = m3lake.salvage(folder, cluster=cluster)["path"]
    for path in kept:
        click.echo(path)
    version = m3lake.open(folder, cluster=cluster).version
    click.echo(f"The lake opens at version {version}, with {counted(len(kept), 'file')} set aside.")


@click.command("compact", short_help="Merge each partition's files.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.option("--table", help="Only this table.")
@click.option("--start", metavar="DATE", help="Only from this date.")
@click.option("--end", metavar="DATE", help="Only up to and including this date.")
def compact_command(folder: Path, table: str | None, start: str | None, end: str | None) -> None:
    """Merge the files of each partition of the lake in FOLDER into one sorted run."""
    _show_rewrite(m3lake.open(folder).compact(table, start, end), "There is nothing to merge.")


@click.command("rebalance", short_help="Add or retire volumes, and move dates between tiers.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.option("--volume", "hot", type=FOLDER_OR_URL, multiple=True, help="A hot volume. Repeat it for each.")
@click.option("--cold", type=FOLDER_OR_URL, multiple=True, help="A cold volume, for zstd files. Repeat it for each.")
@click.option("--hot-days", type=int, help="How many of the newest dates stay hot. By default each keeps its tier.")
def rebalance_command(folder: Path, hot: tuple[Path, ...], cold: tuple[Path, ...], hot_days: int | None) -> None:
    """Stripe the lake in FOLDER over the given volumes, and retire all others. With none given, it keeps its own."""
    lake = m3lake.open(folder)
    hosts = dict(lake.info().volumes.select("path", "host").iter_rows())
    volumes = [
        m3lake.Volume(path, host=hosts.get(str(m3lake.Volume(path).path)), tier=tier)
        for tier, paths in (("hot", hot), ("cold", cold))
        for path in paths
    ]
    _show_rewrite(lake.rebalance(volumes or None, hot_days=hot_days), "No file had to move.")


@click.command("attach", short_help="Reconnect a lake and its volumes after a move, copy or remount.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.argument("volumes", type=FOLDER_OR_URL, nargs=-1)
def attach_command(folder: Path, volumes: tuple[Path, ...]) -> None:
    """Tell the lake in FOLDER the present folders of VOLUMES. If only the lake has moved, give none."""
    lake = m3lake.open(folder)
    lake.attach(volumes or None)
    click.echo(lake.info())


@click.command("vacuum", short_help="Free the files that only old versions need.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.option("--keep", default="7d", help="How long a version stays readable after the next replaced it.")
@click.option("--dry-run", is_flag=True, help="Count the files, and free none.")
@cluster_option
def vacuum_command(folder: Path, keep: str, dry_run: bool, cluster: Any) -> None:
    """Free the files of the lake in FOLDER that no version of the period --keep needs."""
    freed = m3lake.open(folder, cluster=cluster).vacuum(keep=keep, dry_run=dry_run)
    click.echo(f"{'Would free' if dry_run else 'Freed'} {_files(freed.files_removed, freed.bytes_removed)}.")


def _show_rewrite(summary: "m3lake.UpkeepSummary", if_nothing: str) -> None:
    written = _files(summary.files_written, summary.bytes_written)
    removed = _files(summary.files_removed, summary.bytes_removed)
    click.echo(
        f"Wrote {written} in place of {removed}, which vacuum will free." if summary.files_removed else if_nothing
    )


def _files(count: int, byte_count: int) -> str:
    from m3lake.core.quantities import counted, size

    return f"{counted(count, 'file')} ({size(byte_count)})"
