"""The function that Dask is given. The scheduler imports this module, so it imports nothing heavy."""

from functools import cache
from importlib import metadata

from m3lake.core.errors import LakeError


@cache
def installed_version() -> str:
    try:
        return metadata.version("m3lake")
    except metadata.PackageNotFoundError:
        return "from a source folder"


def run_share(client_version: str, share: bytes) -> bytes:
    if client_version != installed_version():
        raise LakeError(
            f"A worker has m3lake {installed_version()}, and the client {client_version}. Install the same on both."
        )
    from m3lake.runners.cluster.worker import answer

    return answer(share)
