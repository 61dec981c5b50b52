"""Opens peers for the timed cases, and skips the cases of those that are not installed."""

import importlib

import pytest

from tests.benchmarks.peers import questdb_server
from tests.benchmarks.peers.stores import store_folders


def skip_without(package):
    """QuestDB is a Java program, and the others are Python packages."""
    if package != "questdb":
        pytest.importorskip(package, reason=f"{package} is missing. Install the extra `peers`.")
    elif not questdb_server.is_installed():
        pytest.skip(f"QuestDB is missing. Set {questdb_server.JAR_VARIABLE} to the path of its jar.")


class OnePeerAtATime:
    """Keeps one peer open, so that none holds memory or threads while another is timed."""

    def __init__(self, lake, store_parent):
        self._lake, self._store_parent, self._opened = lake, store_parent, {}

    def switch_to(self, name, package, home):
        """`home` names the peer's module in this folder, and its class."""
        if name not in self._opened:
            self.close()
            skip_without(package)
            module, class_name = home.split(".")
            peer_class = getattr(importlib.import_module(f"tests.benchmarks.peers.{module}"), class_name)
            self._opened[name] = peer_class(self._lake, store_folders(self._lake, self._store_parent, [name])[name])
        return self._opened[name]

    def close(self):
        while self._opened:
            self._opened.popitem()[1].close()
