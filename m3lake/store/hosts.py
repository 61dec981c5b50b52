"""Runs file calls on the machine that holds a volume."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from m3lake.store.access import Access
from m3lake.store.storage import Location
from m3lake.store.volumes import Volume

Result = TypeVar("Result")


class Hosts:
    """Without a cluster, every volume is on this machine, whichever host it names.

    With one, work travels by pickle, and may run twice.
    """

    is_cluster = False
    # The address of the cluster's scheduler.
    scheduler: str | None = None
    # For the volumes that are in buckets.
    access = Access()

    def expect(self, volumes: Iterable[Volume]) -> None:
        """Hear of a lake's volumes, to tell their hosts' workers apart and to say what a lost host holds."""

    def is_remote(self, host: str | None) -> bool:
        return self.is_cluster and host is not None

    def call(self, host: str | None, work: Callable[..., Result], *arguments: Any) -> Result:
        return work(*arguments)

    def on_every_worker(self, work: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Run it in each process that reads ticks."""
        return [work(*arguments)]


def by_host(volumes: Mapping[int, Volume]) -> list[tuple[str | None, dict[int, Location]]]:
    """Each host, with the folders of its volumes by their numbers."""
    folders: defaultdict[str | None, dict[int, Location]] = defaultdict(dict)
    for number, volume in volumes.items():
        folders[volume.host][number] = volume.folder
    return list(folders.items())
