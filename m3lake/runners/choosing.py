"""From the argument `cluster` to where a lake's work runs."""

import os
from typing import TYPE_CHECKING, Any

from m3lake.core.errors import LakeError
from m3lake.core.extras import require_extra
from m3lake.runners.running import Runner
from m3lake.store.access import Access
from m3lake.store.hosts import Hosts

if TYPE_CHECKING:
    from distributed import Client

_CONNECT_SECONDS = 10
# By process and scheduler, because a forked process cannot use its parent's.
_kept_clients: dict[tuple[int, str], "Client"] = {}


def runner_and_hosts(cluster: Any, access: Access | None = None) -> tuple[Runner | None, Hosts]:
    """The runner is None where the work runs on this process's threads."""
    runner, hosts = None, Hosts()
    if cluster is not None:
        require_extra("cluster", "distributed", "A cluster")
        from m3lake.runners.cluster.runner import Cluster

        runner = hosts = Cluster(cluster)
    hosts.access = access or hosts.access
    return runner, hosts


def new_client(address: str) -> "Client":
    require_extra("cluster", "distributed", "A cluster")
    from distributed import Client

    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise LakeError(
            f"No Dask scheduler answers at {address!r}: {error}. Give the address that `dask scheduler` prints."
        ) from error


def kept_client(address: str) -> "Client":
    """A pool unpickles the lake anew for each task, and all those copies share one connection."""
    key = os.getpid(), address
    if key not in _kept_clients or _kept_clients[key].status != "running":
        _kept_clients[key] = new_client(address)
    return _kept_clients[key]
