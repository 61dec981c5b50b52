"""`m3lake generate`."""

from pathlib import Path
from typing import Any

import click

import m3lake
from m3lake.cli.options import FOLDER_OR_URL, LocalPath, cluster_option, numbers
from m3lake.core.specs import load_spec


@click.command("generate", short_help="Make a lake of synthetic quotes and trades.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.option("--profile", type=click.Choice(list(load_spec("profiles")["profiles"])), default="demo", help="The size.")
@click.option("--symbols", type=int, help="How many symbols, in place of the profile's.")
@click.option("--days", type=int, help="How many of the last trading days of each year, in place of the profile's.")
@click.option("--quotes-per-day", type=int, help="In 2011, in place of the profile's. Each later year has 1.6 times.")
@click.option("--scale", type=float, default=1.0, help="Multiplies the ticks.")
@click.option("--years", multiple=True, callback=numbers, metavar="YEAR,...", help="By default, 2011.")
@click.option("--kanaga", is_flag=True, help="Make the Kanaga suite's years: 2003 and 2011 to 2015.")
@click.option("--prices", type=click.Choice(["walk", "random"]), default="walk", help="A path, or fresh draws.")
@click.option("--seed", type=int, default=0, help="The same seed gives the same rows.")
@click.option(
    "--volume", "volumes", type=FOLDER_OR_URL, multiple=True, help="A folder to stripe over. Repeat it for each."
)
@click.option(
    "--host-volume",
    "host_volumes",
    type=(str, LocalPath(path_type=Path, readable=False)),
    multiple=True,
    metavar="HOST FOLDER",
    help="The same, on a drive of one of the cluster's hosts.",
)
@click.option("--compression", type=click.Choice(["zstd"]), help="Smaller files, slower queries.")
@click.option("--dry-run", is_flag=True, help="Estimate the bytes per volume, and write nothing.")
@cluster_option
def generate_command(folder: Path, years: list[int] | None, kanaga: bool, dry_run: bool, **options: Any) -> None:
    """Make a lake of seeded, TAQ-like ticks in FOLDER.

    Run it again with the same options to resume after an interruption, or with more years to add them.
    """
    market = load_spec("profiles")["market"]
    if kanaga:
        years = [*market["kanaga_years"], *(years or ())]
    options["years"] = [market["base_year"]] if years is None else years
    on_hosts = [m3lake.Volume(path, host=host) for host, path in options.pop("host_volumes")]
    options["volumes"] = [*options["volumes"], *on_hosts] or None
    _show_estimate(folder, **options)
    if not dry_run:
        click.echo(m3lake.generate(folder, **options).info())


def _show_estimate(folder: Path, volumes: Any, compression: str | None, cluster: Any, **dataset_options: Any) -> None:
    """Fails if the ticks will not fit."""
    from m3lake.core.quantities import counted, size
    from m3lake.runners.choosing import runner_and_hosts
    from m3lake.store.volumes import is_url, label, location_of
    from m3lake.synthetic import space
    from m3lake.synthetic.dataset import checked_dataset
    from m3lake.synthetic.generation import plan_generation

    dataset, days = checked_dataset(**dataset_options)
    _, hosts = runner_and_hosts(cluster)
    _, missing, needed = plan_generation(location_of(folder), dataset, days, volumes, compression, hosts)
    if not missing:
        click.echo(f"The lake already holds all {counted(len(days), 'day')}.")
        return
    quotes, trades = (sum(dataset.ticks_on(table, day) for day in missing) for table in ("quotes", "trades"))
    click.echo(
        f"To generate: {counted(quotes, 'quote')} and {counted(trades, 'trade')} on {counted(len(missing), 'day')}."
    )
    for volume, byte_count in needed.items():
        free = "" if is_url(volume.path) else f", with {size(space.file_system(volume, hosts).free_bytes)} free"
        click.echo(f"  {label(volume)}: up to about {size(byte_count)}{free}")
    space.check_fits(needed, hosts)
