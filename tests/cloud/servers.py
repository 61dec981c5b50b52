"""An S3 server on this machine, with made-up keys: moto, or MinIO. Run as a module, this file is moto's process."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

KEY, SECRET = "madeupkey", "madeupsecret"
_START_SECONDS = 60


def variables(endpoint):
    """With these, no library looks anywhere else for a store or for keys."""
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_METADATA_ENDPOINT": endpoint,
    }


def client_of(endpoint):
    """Boto's, so that tests see the bucket by other means than the package."""
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET, "region_name": "us-east-1"}
    return boto3.client("s3", endpoint_url=endpoint, config=Config(proxies={}), **keys)


@contextmanager
def serving(folder, minio=None):
    """Gives the endpoint. MinIO keeps its buckets in the folder."""
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    command, environment = [sys.executable, __file__, str(port)], None
    if minio:
        command = [minio, "server", str(folder), "--address", f"127.0.0.1:{port}", "--quiet"]
        environment = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": str(Path(folder).parent)}
        environment |= {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "PATH": "/usr/bin",
        }
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            _wait_for(server, port)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def _wait_for(server, port):
    deadline = time.monotonic() + _START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError("The S3 server did not start.")


def _serve_moto(port):
    from moto.server import create_backend_app
    from werkzeug.serving import make_server

    app, mutex = create_backend_app("s3"), threading.Lock()

    def one_at_a_time(request, reply):
        # Moto tests a put's condition and stores the object in two steps, where S3 takes one.
        with mutex:
            return list(app(request, reply))

    make_server("127.0.0.1", port, one_at_a_time, threaded=True).serve_forever()


if __name__ == "__main__":
    _serve_moto(int(sys.argv[1]))
