"""The entry point of the SDK."""

import os
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import Literal, Self

from brakeline._api import Busy, bad_key
from brakeline._context import current_scope
from brakeline._disk import Disk, default_state_dir
from brakeline._link import FLUSH_S, Link
from brakeline._messages import clean_labels, identifier
from brakeline._threads import off_loop
from brakeline.errors import DEFAULT_CLOSING_MESSAGE, ConfigurationError, Rejected
from brakeline.outage import OnOutage
from brakeline.session import OnStop, Session
from brakeline.transport import HttpTransport, Transport, Unreachable
from brakeline.wire import Briefing, Problem, StepRequest

DEFAULT_URL = "http://127.0.0.1:8000"

_BRIEFING_S = 60.0
_MAX_BRIEFINGS = 1000
_GENERAL_BRIEFING = Briefing(
    instructions=(
        "Your steps and spending are limited. If a call gives nothing new after three tries, do not try it again:"
        " answer with what you have, or ask a person. If a service refuses you or asks you to wait, do as it says."
    ),
    closing_message=DEFAULT_CLOSING_MESSAGE,
)


class Client:
    """One for each process is enough: it is safe across threads, tasks, event loops and forks.

    `timeout_s` bounds one check. `hold_wait_s` bounds waiting on other calls' holds or on a busy console, and
    `max_wait_s` waiting on a pause or on pacing. `send_prompts` sends the arguments and replies of model calls,
    where otherwise only their digests leave the process. `follow_threads=False` leaves `threading`, executors and
    event loops untouched, so that only `carry` takes a session into a thread.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout_s: float = 3.0,
        hold_wait_s: float = 60.0,
        max_wait_s: float = 3600.0,
        on_outage: OnOutage = "allowance",
        send_prompts: bool = False,
        max_result_chars: int | None = None,
        follow_threads: bool = True,
        state_dir: str | os.PathLike[str] | None = None,
        transport: Transport | None = None,
    ) -> None:
        self.url = (url or os.environ.get("BRAKELINE_URL") or DEFAULT_URL).strip().rstrip("/")
        api_key = (api_key or os.environ.get("BRAKELINE_API_KEY", "")).strip()
        if not api_key and transport is None:
            raise ConfigurationError(
                "No key: set BRAKELINE_API_KEY or pass api_key. `brakeline key create --role agent` makes one."
            )
        if not timeout_s > 0:
            raise ValueError(f"timeout_s must be more than zero, not {timeout_s!r}.")
        self.hold_wait_s = hold_wait_s
        self.max_wait_s = max_wait_s
        self.send_prompts = send_prompts
        self.max_result_chars = max_result_chars
        self.follow_threads = follow_threads
        self._key_id = hash(api_key)
        transport = transport or HttpTransport(self.url, api_key)
        folder = Path(state_dir).expanduser() if state_dir else default_state_dir()
        self._link = Link(transport, Disk.for_key(folder, api_key), on_outage, timeout_s)
        self._briefings: dict[tuple[str | None, str | None], tuple[float, Briefing]] = {}

    def session(
        self,
        id: str | None = None,
        *,
        tenant: str | None = None,
        agent: str | None = None,
        parent: Session | str | Literal[False] | None = None,
        turn: int | None = None,
        labels: Mapping[str, object] | None = None,
        fallback: OnStop | None = None,
        max_result_chars: int | None = None,
        finish: bool = True,
    ) -> Session:
        """A session, new or continued; with no `id`, a new one with a random id. Nothing is sent before a step.

        Made inside another session of the same tenant, it is that one's sub-agent, unless `parent` is False.
        """
        if fallback is not None and not callable(fallback):
            raise TypeError(f"A fallback is a function of the stop, such as `lambda stopped: {fallback!r}`.")
        head = StepRequest(
            session=identifier(os.urandom(12).hex() if id is None else id, "session id"),
            tenant=None if tenant is None else identifier(tenant, "tenant"),
            agent=None if agent is None else identifier(agent, "agent"),
            labels=clean_labels(labels or {}),
        )
        above = self._enclosing(head) if parent is None else parent
        if isinstance(above, Session):
            if head.tenant and above.tenant not in (None, head.tenant):
                raise ValueError(f"A sub-agent of {above.tenant!r} cannot belong to the tenant {head.tenant!r}.")
            head.tenant = head.tenant or above.tenant
            if above.id == head.session:  # The same session, opened again inside itself.
                head.agent, head.parent, finish = head.agent or above.agent, above._head.parent, False
                above = above.parent
            else:
                head.parent = above.id
        elif above:
            head.parent = identifier(above, "parent")
        above = above if isinstance(above, Session) else None
        session = Session(self, head, above, fallback, max_result_chars or self.max_result_chars, finish)
        session.turn = turn
        return session

    def flush(self) -> bool:
        """Sends every waiting record now. False if the console did not take them, and they are kept on disk."""
        return self._link.flush(None, self._link.timeout_s)

    def close(self) -> None:
        """Flushes and stops background work. Exit does the same, so calling it is optional."""
        self._link.close(min(FLUSH_S, self._link.timeout_s))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _enclosing(self, head: StepRequest) -> Session | None:
        current = scope.parent() if (scope := current_scope()) else None
        return current if current and current.client.url == self.url and head.tenant in (None, current.tenant) else None

    def _briefing(self, agent: str | None, tenant: str | None) -> Briefing:
        """In an outage this is the last one heard, or general advice: a prompt must not fail to build."""
        fresh_until, briefing = self._briefings.get((agent, tenant), (0.0, _GENERAL_BRIEFING))
        if monotonic() < fresh_until or self._link.api.stalled:
            return briefing
        try:
            answer = self._link.api.briefing(agent, tenant, self._link.timeout_s)
        except (Unreachable, Busy):
            return briefing
        if isinstance(answer, Problem):
            raise bad_key(answer.detail) if answer.status == 403 else Rejected(answer)
        if len(self._briefings) >= _MAX_BRIEFINGS:
            self._briefings.clear()
        self._briefings[agent, tenant] = monotonic() + _BRIEFING_S, answer
        return answer


class AsyncClient(Client):
    """The same client for asyncio code: use `async with` on it, on its sessions and on their steps."""

    async def aflush(self) -> bool:
        return await off_loop(self.flush)

    async def aclose(self) -> None:
        await off_loop(self.close)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()
