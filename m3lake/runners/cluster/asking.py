"""One Dask task, from sending to reply. All of it runs on the client's event loop."""

import asyncio
import uuid
from concurrent.futures import Future
from typing import Any

from distributed import Client

from m3lake.runners.cluster.entry import installed_version, run_share
from m3lake.runners.cluster.roster import Worker

_KEEP_SECONDS = 0.1


class Asker:
    def __init__(self, client: Client) -> None:
        self._client = client
        # After any message, the client holds back the next for 10 ms. So a release waits to go with the next task.
        self._answered: list[Any] = []
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, worker: Worker, content: bytes) -> "Future[bytes]":
        """Cancelling the future withdraws the task."""
        return asyncio.run_coroutine_threadsafe(self._reply(worker, content), self._client.loop.asyncio_loop)

    async def _reply(self, worker: Worker, content: bytes) -> bytes:
        self._release()
        # With a key of its own, no request can be given another's result.
        key = f"m3lake-{uuid.uuid4().hex}"
        task = self._client.submit(
            run_share, installed_version(), content, key=key, workers=[worker.address], fifo_timeout=0
        )
        try:
            reply: bytes = await task
        except BaseException:
            task.release()
            raise
        self._answered.append(task)
        self._timer = self._timer or asyncio.get_running_loop().call_later(_KEEP_SECONDS, self._release)
        return reply

    def _release(self) -> None:
        if self._timer:
            self._timer.cancel()
        for task in self._answered:
            task.release()
        self._answered, self._timer = [], None
