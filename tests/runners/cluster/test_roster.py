"""Against a scheduler that is only a list of names."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import m3lake
from m3lake import LakeError, Volume
from m3lake.runners.cluster import roster
from m3lake.store.hosts import Hosts
from m3lake.synthetic.space import FileSystem


class FakeClient:
    status = "running"

    def __init__(self, *names):
        self.scheduler, self.names, self.silent, self.questions = self, names, False, 0

    def sync(self, ask):
        return asyncio.run(ask())

    async def identity(self, n_workers):
        self.questions += 1
        if self.silent:
            await asyncio.Event().wait()
        facts = {"host": "127.0.0.1", "nthreads": 1, "status": "running", "last_seen": time.time()}
        return {"workers": {f"address of {name}": facts | {"name": name} for name in self.names}}


def names_serving(host, workers, hosts):
    known = roster.Roster(FakeClient(*workers))
    known.volumes = [Volume("/ticks", host=name) for name in hosts]
    return [worker.name for worker in known.serving(host)]


def test_numbered_workers_serve_a_host_that_has_none_of_its_name():
    assert names_serving("node", ["node-0", "node-1", "node-b", "nodes-0"], ["node"]) == ["node-0", "node-1"]
    assert names_serving("node", ["node", "node-1"], ["node"]) == ["node"]


def test_another_hosts_worker_is_not_taken_for_a_numbered_one():
    assert names_serving("node", ["node-0", "node-1", "node-2"], ["node", "node-2"]) == ["node-0", "node-1"]
    with pytest.raises(LakeError, match="host 'node', which holds the volume '/ticks'"):
        names_serving("node", ["node-2"], ["node", "node-2"])


class FakeHosts(Hosts):
    """Answers the free-space check for the worker that the roster picks."""

    is_cluster = True

    def __init__(self, free_bytes):
        self.free_bytes, self.roster = free_bytes, roster.Roster(FakeClient(*free_bytes))

    def expect(self, volumes):
        self.roster.volumes += volumes

    def call(self, host, work, *arguments):
        name = self.roster.serving(host)[0].name
        return FileSystem(device=list(self.free_bytes).index(name), free_bytes=self.free_bytes[name])


@pytest.mark.parametrize("tier", ["hot", "cold"])
@pytest.mark.parametrize(
    ("free_bytes", "problem"),
    [
        ({"node-2": 10**12, "node-3": 0}, r"/ticks on node, which has 0\.0 GB free"),
        ({"node-2": 0}, "No worker answers on the host 'node',"),
    ],
)
def test_free_space_is_measured_on_the_volumes_own_host(tmp_path, monkeypatch, tier, free_bytes, problem):
    monkeypatch.setattr("m3lake.lake.runner_and_hosts", lambda cluster, access: (None, FakeHosts(free_bytes)))
    volumes = [Volume("/ticks", host="node"), Volume("/ticks", host="node-2", tier=tier)]
    with pytest.raises(LakeError, match=problem):
        m3lake.generate(tmp_path / "lake", "tiny", volumes=volumes)
    assert list(tmp_path.iterdir()) == []


def test_threads_share_one_wait_for_a_silent_scheduler(monkeypatch):
    monkeypatch.setattr(roster, "SILENT_SECONDS", 0.2)
    client = FakeClient("ant")
    known, client.silent = roster.Roster(client), True
    with ThreadPoolExecutor(20) as pool:
        calls = [pool.submit(known.answering) for _ in range(20)]
    assert all("scheduler does not answer: it timed out" in str(call.exception()) for call in calls)
    assert client.questions < 5

    client.silent = False
    time.sleep(roster.POLL_SECONDS)
    assert [worker.name for worker in known.answering()] == ["ant"]
