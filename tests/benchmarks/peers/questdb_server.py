"""Runs QuestDB on a store's folder, for this machine only, and fetches its answers."""

import atexit
import http.client
import json
import os
import socket
import subprocess
import time
from pathlib import Path
from urllib.parse import urlencode

import polars as pl

JAR_VARIABLE = "QUESTDB_JAR"
MANY_ROWS = 1_000
_HOST = "127.0.0.1"
# Its columns and its working memory lie outside the heap.
_JAVA_OPTIONS = ("-Xms1g", "-Xmx2g", "-XX:+UseParallelGC")
_PATIENCE_SECONDS = 300
_SETTINGS = {
    "http.min.enabled": "false",
    "pg.enabled": "false",
    "line.tcp.enabled": "false",
    "line.udp.enabled": "false",
    "telemetry.enabled": "false",
    "cairo.mat.view.enabled": "false",
    "cairo.sql.copy.root": "import",
    "query.timeout": f"{_PATIENCE_SECONDS}s",
    # A query travels in the address, and may name thousands of symbols.
    "http.request.header.buffer.size": "1m",
    # An answer that stays on the machine needs neither.
    "cairo.parquet.export.compression.codec": "UNCOMPRESSED",
    "cairo.parquet.export.statistics.enabled": "false",
}
_TYPES = {"SYMBOL": pl.String, "TIMESTAMP_NS": pl.String, "DOUBLE": pl.Float64, "LONG": pl.Int64, "INT": pl.Int64}
# By default it logs several lines for each query.
_LOGGING = {"writers": "stdout", "w.stdout.class": "io.questdb.log.LogConsoleWriter", "w.stdout.level": "ERROR"}


class QuestDBError(Exception):
    pass


def is_installed():
    return bool(os.environ.get(JAR_VARIABLE))


class Server:
    def __init__(self, folder):
        self.imports = Path(folder, "import")
        self._log, port = Path(folder, "server.log"), _free_port()
        for needed in (self.imports, Path(folder, "conf")):
            needed.mkdir(exist_ok=True)
        _write_settings(Path(folder, "conf", "server.conf"), _SETTINGS | {"http.net.bind.to": f"{_HOST}:{port}"})
        _write_settings(Path(folder, "conf", "log.conf"), _LOGGING)
        jar = Path(os.environ[JAR_VARIABLE]).absolute()
        program = ["-p", jar, "-m", "io.questdb/io.questdb.ServerMain", "-d", Path(folder).absolute()]
        with self._log.open("w") as log:
            self._process = subprocess.Popen(["java", *_JAVA_OPTIONS, *program], cwd=folder, stdout=log, stderr=log)
        self._connection = http.client.HTTPConnection(_HOST, port, timeout=_PATIENCE_SECONDS)
        atexit.register(self.close)
        self._wait_until_listening()

    def close(self):
        atexit.unregister(self.close)
        self._connection.close()
        self._process.terminate()
        try:
            self._process.wait(30)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def execute(self, sql):
        return json.loads(self._get("/exec", query=sql))

    def few_rows(self, sql):
        """As JSON, which starts sooner than Parquet."""
        answer = self.execute(sql)
        schema = {column["name"]: _TYPES[column["type"]] for column in answer["columns"]}
        rows = pl.DataFrame(answer["dataset"], schema, orient="row")
        times = [column["name"] for column in answer["columns"] if column["type"] == "TIMESTAMP_NS"]
        return rows.with_columns(rows[name].str.to_datetime("%FT%T%.9fZ", time_unit="ns") for name in times)

    def many_rows(self, sql):
        """As Parquet, its only answer in columns. From about `MANY_ROWS`, it beats JSON and CSV."""
        return pl.read_parquet(self._get("/exp", query=sql, fmt="parquet"))

    def _get(self, path, **parameters):
        self._connection.request("GET", f"{path}?{urlencode(parameters)}")
        response = self._connection.getresponse()
        body = response.read()
        if response.status != http.client.OK:
            self._connection.close()
            raise QuestDBError(body.decode(errors="replace"))
        return body

    def _wait_until_listening(self):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self._connection.connect()
                return
            except ConnectionRefusedError:
                time.sleep(0.1)
        self.close()
        raise QuestDBError(f"QuestDB did not start:\n{self._log.read_text()[-2000:]}")


def _free_port():
    with socket.socket() as probe:
        probe.bind((_HOST, 0))
        return probe.getsockname()[1]


def _write_settings(path, settings):
    path.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
