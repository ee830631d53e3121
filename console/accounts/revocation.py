"""Notices that the holder of an open socket has lost or changed their access.

It polls the database, so that a revocation arrives from any process even while Redis is down. One poll serves all
of a process's sockets.
"""

import asyncio
from collections.abc import Collection
from typing import NamedTuple

from channels.db import database_sync_to_async
from django.contrib.sessions.models import Session
from django.db import Error
from django.utils import timezone

from console.accounts.models import User

POLL_S = 0.4
ACCESS_CHANGED = 4403
TRY_AGAIN_LATER = 1013


class SignIn(NamedTuple):
    session_key: str
    user_id: int
    access: object


def _access(user: User) -> object:
    return user.get_session_auth_hash(), user.role, user.tenant_ids


def _still_standing(sign_ins: Collection[SignIn]) -> set[SignIn]:
    sessions = Session.objects.filter(pk__in={each.session_key for each in sign_ins}, expire_date__gt=timezone.now())
    live = set(sessions.values_list("pk", flat=True))
    users = User.objects.filter(pk__in={each.user_id for each in sign_ins}, is_active=True)
    now = {user.pk: _access(user) for user in users.prefetch_related("tenants")}
    return {each for each in sign_ins if each.session_key in live and now.get(each.user_id) == each.access}


class Watcher:
    def __init__(self) -> None:
        self._watched: dict[asyncio.Future[int], SignIn] = {}
        self._poller: asyncio.Task[None] | None = None

    def watch(self, session_key: str, user: User) -> asyncio.Future[int]:
        """A future that gets the code to close the socket with. Cancel it when the socket ends."""
        ended: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._watched[ended] = SignIn(session_key, user.pk, _access(user))
        ended.add_done_callback(self._watched.pop)
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        return ended

    async def _poll(self) -> None:
        while watched := dict(self._watched):
            try:
                standing = await database_sync_to_async(_still_standing, thread_sensitive=False)(watched.values())
                code = ACCESS_CHANGED
            except Error:
                standing, code = set(), TRY_AGAIN_LATER
            for ended, sign_in in watched.items():
                if sign_in not in standing and not ended.done():
                    ended.set_result(code)
            await asyncio.sleep(POLL_S)
