"""Stands before the tests' S3 server. It notes each request, and can spoil any."""

import http.client
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import urlsplit

from tests.cloud.servers import KEY, SECRET

# Before the store sees the request.
DROP, BUSY, FORBID, EXPIRED, STALL = "drop", "busy", "forbid", "expired", "stall"
# The store gets the request without its conditions.
UNCONDITIONAL = "unconditional"
# After the store has done what was asked.
LOSE_REPLY, BUSY_AFTER, CUT_SHORT, GARBLE = "lose the reply", "busy after", "cut short", "garble"
_REFUSALS = {BUSY: (503, "SlowDown"), BUSY_AFTER: (503, "SlowDown"), FORBID: (403, "SignatureDoesNotMatch")}
_REFUSALS[EXPIRED] = 400, "ExpiredToken"


class Request(NamedTuple):
    method: str
    path: str

    @property
    def is_commit(self):
        return self.method == "PUT" and "/commits/" in self.path

    @property
    def reads_ticks(self):
        return self.method == "GET" and self.path.endswith(".parquet")


class Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, store):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.store, self.endpoint = urlsplit(store).netloc, f"http://127.0.0.1:{self.server_port}"
        self.requests, self.bytes_sent, self.closing = [], [], threading.Event()
        # Gives a request's fault, or None.
        self.fault = lambda request: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """Clients are killed in the middle of requests."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        request, body = Request(self.command, self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.requests.append(request)
        fault = DROP if self.server.closing.is_set() else self.server.fault(request)
        if fault == STALL:
            self.server.closing.wait()
        reply = None if fault in (DROP, BUSY, FORBID, EXPIRED, STALL) else self._forwarded(body, fault == UNCONDITIONAL)
        if fault in _REFUSALS:
            status, code = _REFUSALS[fault]
            # S3 quotes the request in such an error. This one quotes more than it would.
            text = f"<Error><Code>{code}</Code><Key>{KEY} {SECRET}</Key>{self.headers['Authorization']}</Error>"
            reply = status, {"Content-Length": str(len(text))}, text.encode()
        if reply and fault != LOSE_REPLY:
            self._send(*reply, fault)
        self.close_connection |= fault in (DROP, STALL, LOSE_REPLY, CUT_SHORT)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _forwarded(self, body, is_unconditional):
        headers = _signed_without_conditions(self, body) if is_unconditional else dict(self.headers)
        with closing(http.client.HTTPConnection(self.server.store)) as store:
            store.request(self.command, self.path, body, headers)
            reply = store.getresponse()
            content, kept = reply.read(), {name.title(): value for name, value in reply.getheaders()}
        for name in ("Connection", "Transfer-Encoding"):
            kept.pop(name, None)
        return reply.status, kept | ({} if self.command == "HEAD" else {"Content-Length": str(len(content))}), content

    def _send(self, status, headers, content, fault):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if fault == GARBLE:
            content = bytes([content[0] ^ 1]) + content[1:]
        content = b"" if self.command == "HEAD" else content[: len(content) // 2] if fault == CUT_SHORT else content
        self.server.bytes_sent.append(len(content))
        with suppress(OSError):
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


def _signed_without_conditions(handler, body):
    from botocore.auth import S3SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    plain = AWSRequest(handler.command, f"http://{handler.server.store}{handler.path}", data=body)
    S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(plain)
    return dict(plain.headers)
