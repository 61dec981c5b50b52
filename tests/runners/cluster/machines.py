"""A Dask cluster on loopback, whose worker processes stand for machines.

Where the system allows it, each has a mount namespace of its own. All then have their own drive at one and the same
path, and see neither the others' drives nor the client's folder.
"""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from distributed import Client, LocalCluster

import m3lake

_UNSHARE = ["unshare", "--user", "--map-root-user", "--mount"]
_MOUNT = 'mount --bind "$1" "$2" && mount -t tmpfs none "$3" && mount -t tmpfs none "$4" && shift 4 && exec "$@"'


@cache
def can_isolate():
    try:
        trial = subprocess.run([*_UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"], capture_output=True)
    except FileNotFoundError:
        return False
    return trial.returncode == 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It did not happen in time."
        time.sleep(0.02)


class Machines(ExitStack):
    def __init__(self, folder, names, *, threads=1):
        super().__init__()
        self.names, self._threads, self._folder = list(names), threads, Path(folder)
        self.shared, self.client_only = self._folder / "shared", self._folder / "client"
        self._drives, self._mount_point = self._folder / "drives", self._folder / "nvme"
        for made in (self.shared, self.client_only, self._mount_point, *(self._drives / name for name in names)):
            made.mkdir(parents=True, exist_ok=True)
        self._processes = {}

    def __enter__(self):
        super().__enter__()
        scheduler = LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", silence_logs=logging.CRITICAL
        )
        self.address = self.enter_context(scheduler).scheduler_address
        self.client = self.enter_context(Client(self.address, set_as_default=False))
        self.callback(lambda: [self.kill(name) for name in list(self._processes)])
        self.start_missing()
        return self

    def volumes(self, lake_name):
        """One on each machine."""
        return [
            m3lake.Volume((self._mount_point if can_isolate() else self._drives / name) / lake_name, host=name)
            for name in self.names
        ]

    def drive(self, name):
        """Where a test can look at what a machine holds."""
        return self._drives / name

    def start_missing(self):
        for name in set(self.names) - set(self._processes):
            command = [sys.executable, "-m", "distributed.cli.dask_worker", self.address, "--name", name]
            command += ["--nthreads", str(self._threads), "--host", "127.0.0.1", "--memory-limit", "0"]
            command += ["--no-nanny", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            if can_isolate():
                folders = self.drive(name), self._mount_point, self._drives, self.client_only
                command = [*_UNSHARE, "sh", "-c", _MOUNT, "sh", *folders, *command]
            environment = os.environ | {"PYTHONPATH": str(Path(m3lake.__file__).parents[1])}
            with (self._folder / f"{name}.log").open("a") as log:
                self._processes[name] = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        wait_until(lambda: sorted(self.addresses()) == sorted(self.names))

    def addresses(self):
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {facts["name"]: address for address, facts in workers.items()}

    def has_a_task(self, name):
        return bool(self.client.processing().get(self.addresses()[name]))

    def freeze(self, name):
        self._processes[name].send_signal(signal.SIGSTOP)

    def thaw(self, name):
        self._processes[name].send_signal(signal.SIGCONT)

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()
        wait_until(lambda: name not in self.addresses())
