import asyncio
import json
import socket
from urllib.parse import urlsplit

import aiohttp
import pytest

from m3lake import LakeError, views


@pytest.fixture(scope="module")
def address(tiny_lake):
    with views.serve(tiny_lake) as page:
        yield urlsplit(page.url)


def status_of(url, **headers):
    async def fetch():
        async with aiohttp.ClientSession() as client:
            if "/socket" not in url:
                return (await client.get(url, headers=headers)).status
            try:
                await (await client.ws_connect(url, headers=headers)).close()
            except aiohttp.WSServerHandshakeError as refusal:
                return refusal.status
            return 101

    return asyncio.run(fetch())


@pytest.mark.parametrize(("path", "welcome"), [("/", 200), ("/socket", 101)])
def test_the_token_and_the_origin_are_checked(address, path, welcome):
    origin = f"http://{address.netloc}"
    url = f"{origin}{path}?{address.query}"
    assert address.hostname == "127.0.0.1"
    assert status_of(url, Origin=origin) == welcome
    assert status_of(url, Origin="http://localhost:9000", Host="localhost:9000") == welcome
    assert status_of(url) == (200 if path == "/" else 403)
    for query in ("", "token=", "token=%C3%A9", address.query[:-1]):
        assert status_of(f"{origin}{path}?{query}", Origin=origin) == 403
    for other in ("null", "http://other.invalid", f"http://127.0.0.1:{address.port + 1}"):
        assert status_of(url, Origin=other) == 403
    assert status_of(url, Origin="http://other.invalid", Host="other.invalid") == 403


def test_a_bad_request_gets_an_error_and_the_socket_goes_on(address):
    async def talk():
        async with aiohttp.ClientSession() as client:
            peer = await client.ws_connect(
                f"http://{address.netloc}/socket?{address.query}", origin=f"http://{address.netloc}"
            )
            for text in ("{", "[]", '{"kind": []}'):
                await peer.send_str(text)
            replies = []
            for request in ({"kind": "draw", "selection": {"table": "nope"}}, {"kind": "rows"}, {"kind": "form"}):
                await peer.send_json(request)
                replies.append(json.loads((await peer.receive_bytes()).rstrip(b"\0")))
            return replies

    unknown, malformed, form = asyncio.run(talk())
    assert "no table 'nope'" in unknown["error"] and "rows" in malformed["error"]
    assert form["selection"]["start"] == "2011-12-30"


def test_a_port_is_refused_while_in_use_and_freed_on_close(tiny_lake):
    with views.serve(tiny_lake) as page:
        port = urlsplit(page.url).port
        with pytest.raises(LakeError, match=f"listen on port {port}"):
            views.serve(tiny_lake, port=port)
    page.close()
    socket.create_server(("127.0.0.1", port)).close()
