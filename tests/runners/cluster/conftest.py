import pytest

import m3lake
from tests.runners.cluster.machines import Machines

DATASET = {"symbols": 30, "days": 7, "quotes_per_day": 3_000}


@pytest.fixture(scope="package")
def all_machines(tmp_path_factory):
    with Machines(tmp_path_factory.mktemp("cluster"), ["ant", "bee", "cat"]) as machines:
        yield machines


@pytest.fixture
def machines(all_machines):
    """Three workers, whatever the test before did to them."""
    all_machines.start_missing()
    return all_machines


@pytest.fixture(scope="package")
def embedded(tmp_path_factory):
    """The same rows as each lake on the cluster. No test may write to it."""
    return m3lake.generate(tmp_path_factory.mktemp("embedded") / "lake", **DATASET)


@pytest.fixture
def generate(machines, embedded, request):
    """Makes this test's lake on the workers, with "shared" or "local" storage. `embedded` has compiled the code."""
    name = f"{request.node.originalname}-{id(request.node)}"

    def generate(storage, **options):
        volumes = machines.volumes(name) if storage == "local" else None
        folder = (machines.client_only if storage == "local" else machines.shared) / name
        return m3lake.generate(folder, volumes=volumes, cluster=machines.client, **DATASET | options)

    return generate
