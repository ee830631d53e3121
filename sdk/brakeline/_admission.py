"""Asks for one call until there is a final verdict. Sync and async callers differ only in how they sleep."""

from time import monotonic, sleep
from typing import TYPE_CHECKING

from msgspec.structs import replace

from brakeline._api import Busy
from brakeline._outbox import Entry
from brakeline._threads import off_loop
from brakeline.errors import Skipped, Stopped
from brakeline.outage import Cost
from brakeline.step import Step
from brakeline.transport import Unreachable
from brakeline.wire import Check, Record, Reply

if TYPE_CHECKING:
    from brakeline.session import Session

_SHORT_WAITS = ("holds", "busy")


class Admission:
    def __init__(self, session: "Session", check: Check, source: str | None) -> None:
        self._session = session
        self._check = check
        self._source = source
        self._asked_at = monotonic()
        self._waiting_since: dict[bool, float] = {}
        self._reply_was_lost = False

    def wait(self) -> Step:
        while not isinstance(outcome := self._attempt(), Step):
            sleep(outcome)
        return outcome

    async def await_(self) -> Step:
        import asyncio

        while not isinstance(outcome := await off_loop(self._attempt, _cancel), Step):  # noqa: ASYNC110
            await asyncio.sleep(outcome)
        return outcome

    def _attempt(self) -> Step | float:
        """The allowed step, or the seconds to sleep before the next attempt."""
        session = self._session
        reply, assumed = self._ask()
        if reply.verdict == "wait":
            if (pause_s := self._pause_s(reply)) is not None:
                self._asked_at = monotonic() + pause_s
                return pause_s
            message = f"Gave up waiting after {self._limit_s(reply):g} seconds. {reply.message or ''}".strip()
            reply = replace(reply, verdict="stop", message=message, retry_after_ms=None)
        session.remaining = reply.remaining or session.remaining
        session.stopped = None
        if reply.verdict == "allow":
            return Step(session, self._check, reply, self._source, assumed)
        if reply.verdict == "skip":
            raise Skipped(reply)
        if self._reply_was_lost:
            self._release_hold()
        session.stopped = Stopped(reply)
        raise Stopped(reply)

    def _ask(self) -> tuple[Reply, Cost | None]:
        """The verdict, with the cost that was assumed if it was not the console that gave it."""
        session, link = self._session, self._session._link
        timed_out_at = link.api.timed_out_at
        # A flush gives up sooner than a check, so its timeout is no reason to run anything unchecked.
        if timed_out_at is not None and link.api.stalled and link.api.timed_out_after_s > 0.9 * link.timeout_s:
            # Spare the agent another timeout, but never refuse it on the strength of an old one.
            reply, assumed = link.fallback.decide(session._scopes, self._check, "timed out")
            if reply.verdict == "allow" or timed_out_at >= self._asked_at:
                return reply, assumed
        try:
            return link.check(session._scopes, session._head, self._check), None
        except Busy as busy:
            wait_ms = int(busy.retry_after_s * 1000)
            return Reply(verdict="wait", rule="busy", message="The console is busy.", retry_after_ms=wait_ms), None
        except Unreachable as error:
            self._reply_was_lost |= error.maybe_received
            link.keep_on_disk(session._scopes)
            return link.fallback.decide(session._scopes, self._check, str(error))
        except (KeyboardInterrupt, SystemExit):
            self._release_hold()
            raise

    def _release_hold(self) -> None:
        """For a call that will not run, though the console may have allowed it in a reply that never came."""
        session = self._session
        # Its own head makes it its own item, so the console's refusal of an unknown id harms nothing else.
        session._link.put(Entry(session._scopes, replace(session._head), Record(id=self._check.id, ran=False)))

    def _limit_s(self, reply: Reply) -> float:
        client = self._session.client
        return client.hold_wait_s if reply.rule in _SHORT_WAITS else client.max_wait_s

    def _pause_s(self, reply: Reply) -> float | None:
        now, short = monotonic(), reply.rule in _SHORT_WAITS
        if not short:
            self._waiting_since.pop(True, None)
        left_s = self._waiting_since.setdefault(short, now) + self._limit_s(reply) - now
        asked_s = 1.0 if reply.retry_after_ms is None else max(0.01, reply.retry_after_ms / 1000)
        return min(asked_s, left_s) if left_s > 0 else None


def _cancel(outcome: Step | float) -> None:
    if isinstance(outcome, Step):
        outcome.record(ran=False)
