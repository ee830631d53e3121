"""The console's real WebSocket obeys the same rules as its pages."""

import html
import json
import re
from urllib.parse import urlencode

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from console.accounts.revocation import ACCESS_CHANGED
from console.live.routing import websocket_urlpatterns
from tests.support.server import form_post, unique


def regions_of(page):
    return {html.unescape(address) for address in re.findall(r'data-live="([^"]+)"', page.text)}


def listen(url, client, regions):
    cookie = {"Cookie": f"brakeline_session={client.cookies['brakeline_session']}"}
    query = urlencode([("region", address) for address in regions])
    return connect(f"ws{url[4:]}/live/?{query}", origin=url, additional_headers=cookie, proxy=None, open_timeout=60)


def shown(server, client, regions):
    texts = {}
    with listen(server.url, client, regions) as socket:
        while not regions <= texts.keys():
            message = json.loads(socket.recv(60))
            texts[message.get("address")] = message.get("html") or ""
    return " ".join(texts.values())


def test_no_socket_is_left_out_of_these_tests():
    assert [str(each.pattern) for each in websocket_urlpatterns] == ["live/"]


def test_live_regions_keep_tenants_apart_and_payloads_from_finance(embedded_server, tenant):
    server, session, payload = embedded_server, unique("session"), unique("payload")
    step = {"id": "1", "kind": "tool", "name": "search", "args": {"query": payload}, "result": payload}
    server.step(tenant, session, record=[step])
    admin = server.sign_in(server.user("admin"))
    fleet = admin.get("/", params={"tenant": tenant})
    regions = regions_of(fleet) | regions_of(admin.get(re.search(r'href="(/sessions/\d+/?)"', fleet.text)[1]))
    everything = shown(server, admin, regions)
    assert session in everything
    assert payload in everything
    for_finance = shown(server, server.sign_in(server.user("finance")), regions)
    assert session in for_finance
    assert payload not in for_finance
    for_outsider = shown(server, server.sign_in(server.user("admin", ["another"])), regions)
    assert session not in for_outsider
    assert payload not in for_outsider


def test_signing_out_on_one_process_closes_a_socket_on_another(server):
    client = server.sign_in(server.user("admin"))
    with listen(server.second_url, client, regions_of(client.get("/"))) as socket:
        socket.recv(60)
        form_post(client, "/sign-out/")
        with pytest.raises(ConnectionClosed) as closed:
            for _ in range(20):
                socket.recv(60)
    assert closed.value.rcvd.code == ACCESS_CHANGED
