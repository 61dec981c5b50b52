"""`m3lake import`."""

from pathlib import Path
from typing import Any

import click

from m3lake.cli.options import PathOrUrl


def _mapping(
    context: click.Context, parameter: click.Parameter, entries: tuple[str, ...]
) -> dict[str, str | None] | None:
    pairs = []
    for entry in entries:
        # A file's column name may hold a comma, so only a list in which every item is a pair is split.
        items = entry.split(",")
        pairs += [item.partition("=") for item in (items if all("=" in item for item in items) else [entry])]
    if not all(ours and sign for ours, sign, _ in pairs):
        raise click.BadParameter("give OURS=THEIRS, as in time=DT,ask=OFR.")
    return {ours.strip(): None if theirs in ("", "None") else theirs for ours, _, theirs in pairs} or None


def _names(context: click.Context, parameter: click.Parameter, names: str | None) -> list[str] | None:
    return None if names is None else names.split(",")


def _where(context: click.Context, parameter: click.Parameter, entries: tuple[str, ...]) -> dict[str, list[str]] | None:
    values: dict[str, list[str]] = {}
    for column, sign, listed in (entry.partition("=") for entry in entries):
        if not (column and sign):
            raise click.BadParameter("give COLUMN=VALUES, as in type=BID,ASK.")
        values.setdefault(column, []).extend(listed.split(","))
    return values or None


@click.command("import", short_help="Import tick files: a dozen vendors' formats, any CSV or Parquet.")
@click.argument("lake_folder", metavar="LAKE", type=PathOrUrl(path_type=Path))
@click.argument("paths", type=PathOrUrl(readable=False), nargs=-1, required=True)
@click.option("--format", help="A vendor's format, or 'generic'. By default it is recognised from header or name.")
@click.option("--table", help="The table to fill. By default, trades or quotes as the header shows.")
@click.option(
    "--columns",
    "--column",
    multiple=True,
    metavar="OURS=THEIRS",
    callback=_mapping,
    help="Our names for the file's columns, as in time=DT,ask=OFR. exchange=None says there is none. May be repeated.",
)
@click.option("--names", metavar="NAME,...", callback=_names, help="The columns of a file without a header.")
@click.option(
    "--where", multiple=True, metavar="COLUMN=VALUE,...", callback=_where, help="The rows to take. May be repeated."
)
@click.option("--time-format", help="A strftime pattern for the time column, such as %H%M%S.")
@click.option("--date-format", help="A strftime pattern for dates, such as %d/%m/%y.")
@click.option("--price-scale", type=float, help="Multiplies prices, as 1e-4 does.")
@click.option("--empty-side", type=click.Choice(["absent", "unchanged"]), help="What a quote's empty side means.")
@click.option("--timezone", help="The zone of times that have none. By default the vendor's, or else the lake's.")
@click.option("--symbol", help="For a file without a symbol column.")
@click.option("--date", help="For a file with times of day only, as in 2024-01-31.")
@click.option("--epoch-unit", type=click.Choice(["s", "ms", "us", "ns"]), help="By default, from each value's size.")
@click.option("--lot-size", type=float, help="Shares per round lot, for quote sizes in lots.")
@click.option(
    "--conditions",
    type=click.Choice(["taq", "monthly_taq", "polygon", "none"]),
    help="The rules for a mapped file's codes.",
)
@click.option("--raw", is_flag=True, help="Set no row aside.")
@click.option(
    "--on-overlap",
    type=click.Choice(["error", "append", "replace", "replace_range", "replace_date"]),
    default="error",
    show_default=True,
    help="What to do with ticks that interleave with stored ones.",
)
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where 1,234 reads both ways.")
@click.option("--date-order", type=click.Choice(["dmy", "mdy"]), help="Where 01/02/2024 reads both ways.")
@click.option("--lake-timezone", help="The zone of a new lake's dates.  [default: America/New_York]")
@click.option("--dry-run", is_flag=True, help="Show how each file would be read, and store nothing.")
def import_command(
    lake_folder: Path, paths: tuple[str, ...], lake_timezone: str | None, dry_run: bool, **options: Any
) -> None:
    """Import files, folders or globs into LAKE in one commit, creating the lake if there is none.

    Files may be plain, gzip, zstd, bzip2 or zip. A failed import stores nothing. Where a message asks for an
    argument such as lot_size=100, give the option of that name: --lot-size 100.
    """
    import m3lake
    from m3lake.catalog.abandoned import remove
    from m3lake.catalog.manifest import lake_exists
    from m3lake.store.storage import entries_of
    from m3lake.store.volumes import location_of

    root = location_of(lake_folder)
    options = {name: value for name, value in options.items() if value is not None}
    is_new = not lake_exists(root)
    lake = None if is_new else m3lake.open(root)
    if lake and lake_timezone not in (None, lake.timezone):
        raise m3lake.LakeError(f"The lake at {root} has the zone {lake.timezone}. Leave out --lake-timezone.")
    zone = lake.timezone if lake else lake_timezone or "America/New_York"
    if dry_run:
        _show_previews(paths, zone, [] if is_new else [root], options)
        return
    had_folder = root.exists()
    present = set(entries_of(root)) if is_new and root.is_dir() else set()
    lake = lake or m3lake.create(root, timezone=zone)
    try:
        summary = lake.import_files(paths, **options)
    except BaseException:
        if is_new and lake.version == 0:
            remove(*(set(entries_of(root)) - present if had_folder else {root}))
        raise
    click.echo(summary)


def _show_previews(paths: tuple[str, ...], zone: str, lake_folders: list[Any], options: dict[str, Any]) -> None:
    from m3lake.core.documents import as_text
    from m3lake.importers.preview import previews

    for document in previews(paths, zone, lake_folders, **options):
        click.echo(as_text(document))
    click.echo("Nothing was stored.")
