"""With a scheduler of its own, since this one does not survive."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from distributed import Client

import m3lake
from m3lake import LakeError
from tests.runners.cluster.machines import wait_until


def test_a_scheduler_that_dies_in_a_query_is_named(tmp_path):
    m3lake.generate(tmp_path / "lake", symbols=3, days=1, quotes_per_day=100)
    address_file = str(tmp_path / "scheduler.json")
    with ExitStack() as stack:

        def start(program, *options):
            command = [sys.executable, "-m", f"distributed.cli.{program}", "--scheduler-file", address_file, *options]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        pool = stack.enter_context(ThreadPoolExecutor(1))
        scheduler, worker = start("dask_scheduler", "--port", "0"), start("dask_worker", "--no-nanny")
        wait_until((tmp_path / "scheduler.json").exists)
        client = stack.enter_context(Client(scheduler_file=address_file, set_as_default=False))
        client.wait_for_workers(1, 120)
        lake = m3lake.open(tmp_path / "lake", cluster=client)
        worker.send_signal(signal.SIGSTOP)
        outcome = pool.submit(lake.quotes)
        wait_until(lambda: outcome.done() or any(client.processing().values()))
        scheduler.kill()
        for call in (lambda: outcome.result(60), lambda: lake.write_nbbo(None)):
            with pytest.raises(LakeError, match="The Dask scheduler does not answer"):
                call()
        assert lake.tables() == ["quotes", "trades"]
