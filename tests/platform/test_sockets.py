"""The guard around every WebSocket, tried with a consumer that only echoes."""

import asyncio

import pytest
from asgiref.sync import async_to_sync, sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.urls import path

from console.accounts import people
from console.accounts.revocation import ACCESS_CHANGED, POLL_S
from console.accounts.sockets import guarded

pytestmark = pytest.mark.django_db(transaction=True)
OURS = "http://localhost:8000"


class Echo(AsyncWebsocketConsumer):
    async def receive(self, text_data):
        await self.send(f"{text_data} {self.scope['user'].role}")


@async_to_sync
async def talk(client, origin=OURS, change=None, route="/echo"):
    """Says hello, then makes the change or speaks again, and returns what the server sent."""
    cookie = "; ".join(f"{name}={morsel.value}" for name, morsel in client.cookies.items())
    headers = {"host": "localhost:8000", "cookie": cookie} | ({"origin": origin} if origin else {})
    scope = {"type": "websocket", "path": route, "headers": [(k.encode(), v.encode()) for k, v in headers.items()]}
    incoming, sent = asyncio.Queue(), asyncio.Queue()
    for message in ({"type": "websocket.connect"}, {"type": "websocket.receive", "text": "hello"}):
        incoming.put_nowait(message)
    served = asyncio.create_task(guarded([path("echo", Echo.as_asgi())])(scope, incoming.get, sent.put))
    async with asyncio.timeout(30):
        heard = [await sent.get()]
        if heard[0]["type"] == "websocket.accept":
            heard.append(await sent.get())
            if change:
                await sync_to_async(change)()
            else:
                await asyncio.sleep(2 * POLL_S)
                incoming.put_nowait({"type": "websocket.receive", "text": "still"})
            heard.append(await sent.get())
            incoming.put_nowait({"type": "websocket.disconnect", "code": 1000})
        await served
    return [each.get("text") or each.get("code") or "accepted" for each in heard]


def test_a_signed_in_page_stays_connected(client_as):
    assert talk(client_as("viewer", ["acme"])) == ["accepted", "hello viewer", "still viewer"]


def test_a_stranger_and_an_unknown_address_are_refused(client, client_as):
    assert talk(client) == talk(client_as(), route="/nothing") == [ACCESS_CHANGED]


@pytest.mark.parametrize("origin", [None, "null", "http://elsewhere.example", "http://localhost:3000", "http://["])
def test_a_page_of_another_site_is_refused(client_as, origin):
    assert talk(client_as(), origin) == [ACCESS_CHANGED]


def new_password(client):
    client.user.set_password("another password")
    client.user.save()


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda client: people.set_active("tests", client.user, False), id="disabled"),
        pytest.param(lambda client: people.set_access("tests", client.user, "finance", []), id="another role"),
        pytest.param(lambda client: people.set_access("tests", client.user, "viewer", ["acme"]), id="bound"),
        pytest.param(lambda client: client.post("/sign-out/"), id="signed out"),
        new_password,
    ],
)
def test_an_open_socket_closes_when_its_access_changes(client_as, change):
    client = client_as("viewer")
    assert talk(client, change=lambda: change(client)) == ["accepted", "hello viewer", ACCESS_CHANGED]
