"""From the argument `cluster` to where a lake's work runs."""

from typing import Any

from m3lake.core.extras import require_extra
from m3lake.runners.running import Runner
from m3lake.storage.hosts import Hosts


def runner_and_hosts(cluster: Any) -> tuple[Runner | None, Hosts]:
    """No runner stands for this process's own."""
    if cluster is None:
        return None, Hosts()
    require_extra("cluster", "distributed", "A cluster")
    from m3lake.runners.cluster.runner import Cluster

    both = Cluster(cluster)
    return both, both
