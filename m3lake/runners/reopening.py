"""What a pickled lake consists of, and how another process opens it again."""

from dataclasses import dataclass
from typing import Self

from m3lake.catalog.catalog import Catalog
from m3lake.core.errors import LakeError
from m3lake.runners.choosing import kept_client, runner_and_hosts
from m3lake.runners.running import Runner
from m3lake.store.access import Access
from m3lake.store.storage import Location


@dataclass(frozen=True)
class LakeAddress:
    root: Location
    lake_id: str
    pinned_version: int | None
    scheduler: str | None
    access: Access

    @classmethod
    def of(cls, catalog: Catalog) -> Self:
        version = catalog.version if catalog.pinned else None
        return cls(catalog.root, catalog.settings["id"], version, catalog.hosts.scheduler, catalog.hosts.access)

    def reopen(self) -> tuple[Catalog, Runner | None]:
        runner, hosts = runner_and_hosts(kept_client(self.scheduler) if self.scheduler else None, self.access)
        catalog = Catalog(self.root, self.pinned_version, hosts)
        if catalog.settings["id"] != self.lake_id:
            raise LakeError(f"The lake at {self.root} is not the one that was pickled. Open it with m3lake.open.")
        return catalog, runner
