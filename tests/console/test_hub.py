"""Live updates are rendered once for all who may see the same thing, and only when it concerns them."""

import asyncio
from types import SimpleNamespace

import pytest
from channels.layers import get_channel_layer
from django.utils.safestring import SafeString

from agents import live
from console.live import regions
from console.live.hub import Hub


@pytest.fixture
async def watching(monkeypatch):
    renders, hub, viewers = [], Hub(), []

    def render(address, user):
        renders.append((address, user.role, user.tenant_ids))
        return SafeString(len(renders))

    def watch(address="probe?", role="admin", tenant_ids=None):
        received = []
        viewers.append(lambda _, message: received.append(message))
        hub.join(viewers[-1], SimpleNamespace(role=role, tenant_ids=tenant_ids), [address])
        return received

    monkeypatch.setattr(regions, "render", render)
    monkeypatch.setitem(regions.REGIONS, "probe", regions.Region("", None, gap_s=0, idle_s=3600))
    yield watch, renders
    for viewer in viewers:
        hub.leave(viewer)


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


async def change(session_id, tenant_id):
    message = {"type": "sessions.changed", "sessions": [session_id], "tenants": [tenant_id]}
    await get_channel_layer().group_send(live.SESSIONS, message)


async def test_twenty_viewers_share_one_rendering_and_other_roles_get_their_own(watching):
    watch, renders = watching
    admins, finance = [watch() for _ in range(20)], watch(role="finance")
    await until(lambda: all(admins) and finance)
    assert sorted(role for _, role, _ in renders) == ["admin", "finance"]
    assert finance != admins[0] and all(each == admins[0] for each in admins)


async def test_a_change_reaches_only_the_regions_that_it_concerns(watching):
    watch, _ = watching
    unconcerned = [watch("probe?session=2"), watch(tenant_ids=frozenset({9}))]
    concerned = [watch("probe?session=1"), watch(tenant_ids=frozenset({7})), watch()]
    await until(lambda: all(concerned + unconcerned))
    await change(1, 7)
    await until(lambda: all(len(each) == 2 for each in concerned))
    assert [len(each) for each in unconcerned] == [1, 1]


async def test_a_burst_of_changes_is_coalesced(watching):
    watch, renders = watching
    received = watch()
    await until(lambda: received)
    for _ in range(50):
        await change(1, 7)
    await until(lambda: len(received) > 1)
    await asyncio.sleep(0.2)
    assert len(renders) < 25
