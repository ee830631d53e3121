"""Renders each watched region once for all its viewers, in no more time than the gate can spare."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from channels.layers import get_channel_layer
from django.core.exceptions import PermissionDenied
from django.db import Error, connection
from django.http import Http404
from redis import RedisError

from agents import live
from console.accounts.models import User
from console.live import regions

Deliver = Callable[[str, str], None]

# Rendering shares a process with the gate: it takes up to half of an idle one's time, and little of a busy one's.
IDLE_SHARE = 0.5
BUSY_SHARE = 0.06
BURST_S = 0.15
LOAD_WINDOW_S = 0.5
PROMPT_S = 0.1
RETRY_S = 5

logger = logging.getLogger(__name__)


class Topic:
    """One region, as one kind of viewer may see it."""

    def __init__(self, address: str, user: User) -> None:
        self.address, self.user = address, user
        self.region, query = regions.parse(address)
        self.session_id = query.get("session")
        self.viewers: set[Deliver] = set()
        self.message = ""
        self.rendered_at = float("-inf")
        self.changed = False

    @property
    def _period_s(self) -> float:
        return self.region.gap_s if self.changed else self.region.idle_s

    @property
    def due_at(self) -> float:
        return self.rendered_at + self._period_s

    def urgency(self, now: float) -> float:
        """When time is short, it goes first to what many watch and what is meant to be prompt. Nothing starves."""
        return (now - self.rendered_at) / max(self._period_s, PROMPT_S) * len(self.viewers)

    def concerns(self, session_ids: set[str], tenant_ids: list[int]) -> bool:
        if self.session_id:
            return self.session_id in session_ids
        return self.user.tenant_ids is None or not self.user.tenant_ids.isdisjoint(tenant_ids)

    def render(self) -> tuple[str, float]:
        """The message for its viewers, and the processor time that it took. No HTML means that it is out of date."""
        began = time.thread_time()
        html: str | None = None
        try:
            html = regions.render(self.address, self.user)
        except (Http404, PermissionDenied):
            html = "This is no longer available."
        except Error as error:
            logger.warning("A live update could not read the database: %s", error)
            connection.close()
        except Exception:
            logger.exception("A live update failed")
        return json.dumps({"address": self.address, "html": html}), time.thread_time() - began


class Allowance:
    """A token bucket of processor time that fills more slowly the busier the rest of the process is."""

    def __init__(self) -> None:
        self._share, self._credit_s = IDLE_SHARE, BURST_S
        self._filled_at = self._window_at = time.monotonic()
        self._window_cpu_s = time.process_time()

    def spend(self, cpu_s: float) -> float:
        """Returns how long to rest."""
        now = time.monotonic()
        self._window_cpu_s += cpu_s
        if (window_s := now - self._window_at) >= LOAD_WINDOW_S:
            load = (time.process_time() - self._window_cpu_s) / window_s
            self._share = max(BUSY_SHARE, min(IDLE_SHARE, 1 - 2 * load))
            self._window_at, self._window_cpu_s = now, time.process_time()
        self._credit_s = min(BURST_S, self._credit_s + (now - self._filled_at) * self._share) - cpu_s
        self._filled_at = now
        return max(0, -self._credit_s / self._share)


class Hub:
    """Runs while anyone watches. One for each web process."""

    def __init__(self) -> None:
        self._topics: dict[tuple[Any, ...], Topic] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._thread = ThreadPoolExecutor(1, "live")

    def join(self, viewer: Deliver, user: User, addresses: list[str]) -> None:
        if not self._tasks:
            self._wake = asyncio.Event()
            self._tasks = [asyncio.create_task(self._listen()), asyncio.create_task(self._render())]
        for address in addresses:
            topic = self._topics.setdefault((address, user.role, user.tenant_ids), Topic(address, user))
            topic.viewers.add(viewer)
            topic.changed = True
            if topic.message:
                viewer(address, topic.message)
        self._wake.set()

    def leave(self, viewer: Deliver) -> None:
        for key, topic in list(self._topics.items()):
            topic.viewers.discard(viewer)
            if not topic.viewers:
                del self._topics[key]
        if self._tasks and not self._topics:
            self._thread.submit(lambda: connection.close())
            while self._tasks:
                self._tasks.pop().cancel()

    async def _listen(self) -> None:
        """While the channel layer is down, regions still refresh at their idle pace."""
        layer = get_channel_layer()
        assert layer is not None
        while True:
            try:
                await self._receive(layer)
            except (RedisError, OSError) as error:
                logger.warning("Live updates are slowed, since the channel layer failed: %s", error)
                await asyncio.sleep(RETRY_S)

    async def _receive(self, layer: Any) -> None:
        channel = await layer.new_channel()
        try:
            while True:
                # Membership of a group expires, and joining again renews it.
                await layer.group_add(live.SESSIONS, channel)
                change = await layer.receive(channel)
                session_ids = set(map(str, change["sessions"]))
                for topic in self._topics.values():
                    topic.changed = topic.changed or topic.concerns(session_ids, change["tenants"])
                self._wake.set()
        finally:
            with suppress(RedisError, OSError):
                await layer.group_discard(live.SESSIONS, channel)

    async def _render(self) -> None:
        allowance, loop = Allowance(), asyncio.get_running_loop()
        while True:
            self._wake.clear()
            now = time.monotonic()
            due = [each for each in self._topics.values() if each.due_at <= now]
            if not due:
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(each.due_at for each in self._topics.values()) - now):
                        await self._wake.wait()
                continue
            topic = max(due, key=partial(Topic.urgency, now=now))
            topic.changed, topic.rendered_at = False, now
            message, cpu_s = await loop.run_in_executor(self._thread, topic.render)
            if message != topic.message:
                topic.message = message
                for viewer in topic.viewers:
                    viewer(topic.address, message)
            await asyncio.sleep(allowance.spend(cpu_s))


hub = Hub()
