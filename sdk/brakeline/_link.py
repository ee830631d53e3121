"""A client's line to the console: checks with their riding records, and everything that goes in the background."""

import atexit
import logging
import os
import sys
import threading
from contextlib import suppress
from time import monotonic, sleep
from typing import TYPE_CHECKING
from weakref import WeakSet, WeakValueDictionary

from msgspec.structs import replace

from brakeline._api import Api, Busy, bad_key, is_temporary
from brakeline._disk import Disk
from brakeline._outbox import BATCH, Entry, Outbox, Spool, group, request_for
from brakeline.errors import ConfigurationError, Rejected, Stopped
from brakeline.outage import Fallback, OnOutage, Scopes, as_stop, lasts
from brakeline.transport import Transport, Unreachable
from brakeline.wire import Check, Problem, Reply, StepRequest

if TYPE_CHECKING:
    from brakeline.step import Step

log = logging.getLogger("brakeline")

FLUSH_S = 1.5
_EXIT_S = 1.0
_TICK_S = 0.05
_RIDE_S = 0.1
_WATCH_S = 0.3
_SAVE_S = 1.0
_RETRY_S = 2.0
_BAD_CONTENT = (400, 409, 413)
_UNDELIVERED = (Unreachable, Busy, ConfigurationError, TimeoutError)


class Link:
    def __init__(self, transport: Transport, disk: Disk, on_outage: OnOutage, timeout_s: float) -> None:
        self.api = Api(transport)
        self.fallback = Fallback(disk, on_outage)
        self.timeout_s = timeout_s
        self._spool = Spool(disk)
        self._spools = [self._spool]
        self._neighbours = disk.marked_neighbours()
        self._closed = False
        self.reset()
        _links.add(self)

    def reset(self) -> None:
        """Starts afresh, as a forked child must: the parent still owns its records, steps, locks and thread."""
        self.fallback.reset()
        self.open_steps: WeakValueDictionary[str, Step] = WeakValueDictionary()
        self.watched_steps: WeakValueDictionary[str, Step] = WeakValueDictionary()
        self._outbox = Outbox()
        self._running = threading.Lock()
        self._retry_at = self._watch_at = self._save_at = 0.0
        self._hooked_to_child_exit = False

    def put(self, entry: Entry) -> None:
        self._outbox.put(entry)
        self.wake()

    def check(self, scopes: Scopes, head: StepRequest, check: Check) -> Reply:
        """One round trip. Spooled records go first, so that the verdict knows of what was spent in an outage."""
        deadline = monotonic() + self.timeout_s
        self._closed = False
        try:
            if not self._drain_spools(deadline):
                raise Busy(0)
            answer = self._send_check(scopes, head, check, deadline)
        except TimeoutError:
            raise Busy(0) from None
        finally:
            self.wake()
        if is_temporary(answer):
            raise Busy(None)
        if isinstance(answer, Problem):
            raise bad_key(answer.detail) if answer.status == 403 else Rejected(answer)
        if answer.verdict is None:
            raise Unreachable("The reply to a check had no verdict.")
        self.fallback.hear(scopes, answer)
        if answer.verdict == "stop" and lasts(answer):
            with suppress(TimeoutError):
                self.fallback.save()
        self._inherit(deadline)
        self.wake()
        return answer

    def flush(self, scopes: Scopes | None, timeout_s: float) -> bool:
        """Delivers what is waiting, or else puts it on disk. True if nothing is left for later."""
        deadline = monotonic() + timeout_s
        while not self.api.stalled:
            try:
                if self._drain_spools(deadline):
                    self._deliver(self._outbox.claim(scopes), deadline)
                    if self._inherit(deadline):
                        continue
                    return True
            except Busy as busy:
                if monotonic() + busy.retry_after_s < deadline:
                    sleep(busy.retry_after_s)
                    continue
            except _UNDELIVERED:
                pass
            break
        self.keep_on_disk(scopes)
        return False

    def keep_on_disk(self, scopes: Scopes | None = None) -> None:
        entries, kept = self._outbox.claim(scopes), []
        with suppress(TimeoutError):
            self._spool.add(entries)
            kept = entries
        self._outbox.release(entries, kept)
        self.wake()

    def close(self, timeout_s: float) -> None:
        self._closed = True
        if self._outbox:
            self.flush(None, timeout_s)
        with suppress(TimeoutError):
            self.fallback.save()

    def wake(self) -> None:
        """Starts the background thread if there is work for it. It ends by itself when there is none."""
        if self._has_work() and self._running.acquire(blocking=False):
            if not self._hooked_to_child_exit and (util := sys.modules.get("multiprocessing.util")):
                # A multiprocessing child ends without running atexit.
                self._hooked_to_child_exit = True
                util.Finalize(None, _at_exit, exitpriority=0)
            try:
                threading.Thread(target=self._run, name="brakeline-sender", daemon=True).start()
            except RuntimeError:  # The interpreter is exiting, and `_at_exit` sends the rest.
                self._running.release()

    def _has_work(self) -> bool:
        spooled = not self._closed and any(spool.may_hold_some for spool in self._spools)
        return bool(self.fallback.unsaved or self._outbox or self.watched_steps or spooled)

    def _send_check(self, scopes: Scopes, head: StepRequest, check: Check, deadline: float) -> Reply | Problem:
        entries = self._outbox.claim(scopes)
        if len(entries) > BATCH:
            self._deliver(entries, deadline)
            entries = []
        groups = group(entries)
        if not groups or groups[-1][0] is not head:
            groups.append((head, []))
        done: list[Entry] = []
        try:
            answer = self._post(groups, check, deadline, done)[-1]
        finally:
            self._outbox.release(entries, done)
        if isinstance(answer, Problem) and groups[-1][1] and answer.status in _BAD_CONTENT:
            # The fault may lie with a record, which must not cost the agent its next call.
            return self.api.post([replace(head, check=check)], deadline - monotonic())[0]
        return answer

    def _deliver(self, entries: list[Entry], deadline: float) -> None:
        done: list[Entry] = []
        try:
            for start in range(0, len(entries), BATCH):
                if start and monotonic() >= deadline:
                    break
                self._post(group(entries[start : start + BATCH]), None, deadline, done)
        finally:
            self._outbox.release(entries, done)
        if len(done) < len(entries):
            raise Busy(None)

    def _post(
        self, groups: list[tuple[StepRequest, list[Entry]]], check: Check | None, deadline: float, done: list[Entry]
    ) -> list[Reply | Problem]:
        """Sends the groups, the last with the check, and adds to `done` the entries that need no second try."""
        requests = [request_for(head, entries) for head, entries in groups]
        requests[-1].check = check
        answers = self.api.post(requests, deadline - monotonic())
        for (head, entries), request, answer in zip(groups, requests, answers, strict=True):
            if isinstance(answer, Problem) and answer.status in _BAD_CONTENT and len(entries) + bool(request.check) > 1:
                # One bad record or check can have the whole request refused, so each record is sent again alone.
                self._post([(head, [entry]) for entry in entries], None, deadline, done)
            elif _is_final(request, answer):
                done += entries
            if isinstance(answer, Reply) and not request.check and lasts(answer):
                self.fallback.hear(entries[0].scopes, answer)
        return answers

    def _inherit(self, deadline: float) -> bool:
        """Takes on, once, what other keys left waiting, as after a rotation. True if there is any.

        The console says which keys: another console's records, or another tenant's, must not be booked here.
        """
        neighbours, self._neighbours = self._neighbours, []
        if not neighbours:
            return False
        try:
            peers = self.api.peer_keys(deadline - monotonic())
        except _UNDELIVERED:
            return False
        inherited = [Spool(disk) for disk in neighbours if disk.key_prefix in peers]
        self._spools = inherited + self._spools
        return bool(inherited)

    def _drain_spools(self, deadline: float) -> bool:
        return all(self._drain(spool, deadline) for spool in self._spools if spool.may_hold_some)

    def _drain(self, spool: Spool, deadline: float) -> bool:
        started = monotonic()
        while requests := spool.oldest():
            answers = self.api.post(list(requests.values()), deadline - monotonic())
            pairs = zip(requests.items(), answers, strict=True)
            done = [number for (number, request), answer in pairs if _is_final(request, answer)]
            spool.remove(done)
            if len(done) < len(requests):
                raise Busy(None)
            if monotonic() > (started + deadline) / 2:
                return False
        return True

    def _run(self) -> None:
        running = self._running
        while self._has_work():
            sleep(_TICK_S)
            try:
                self._tick(monotonic())
            except Exception:
                log.exception("The Brakeline sender failed, and will try again.")
                sleep(_RETRY_S)
        running.release()
        self.wake()

    def _tick(self, now: float) -> None:
        if now >= self._save_at:
            self._save_at = now + _SAVE_S
            self.fallback.save()
        if now >= self._retry_at:
            try:
                if self._drain_spools(now + self.timeout_s):
                    self._deliver(self._outbox.claim(idle_for_s=_RIDE_S), monotonic() + self.timeout_s)
            except _UNDELIVERED as error:
                self._retry_at = monotonic() + (error.retry_after_s if isinstance(error, Busy) else _RETRY_S)
        if monotonic() < self._retry_at and self._spool_is_next():
            self.keep_on_disk()
        if self.watched_steps and now >= self._watch_at:
            self._watch_at = now + _WATCH_S
            with suppress(*_UNDELIVERED):
                self._look_for_kills()

    def _spool_is_next(self) -> bool:
        """While the console is failing, a record that found no check to ride with goes to disk."""
        entries = self._outbox.claim(idle_for_s=_RIDE_S)
        self._outbox.release(entries, ())
        return bool(entries)

    def _look_for_kills(self) -> None:
        by_session: dict[Scopes, list[Step]] = {}
        for step in _alive(self.watched_steps):
            by_session.setdefault(step.session._scopes, []).append(step)
        watched = list(by_session.items())
        for start in range(0, len(watched), BATCH):
            batch = watched[start : start + BATCH]
            answers = self.api.post([steps[0].session._head for _, steps in batch], self.timeout_s)
            for (scopes, steps), answer in zip(batch, answers, strict=True):
                if isinstance(answer, Reply) and answer.state == "killed":
                    self.fallback.hear(scopes, answer)
                    for step in steps:
                        step._interrupt(Stopped(as_stop(answer)))


def _is_final(request: StepRequest, answer: Reply | Problem) -> bool:
    if is_temporary(answer):
        return False
    # A record with no kind, of a call that never ran, only releases a hold that may never have been granted.
    if isinstance(answer, Problem) and any(record.kind or record.ran for record in request.record or ()):
        log.error("The console refused part of a report for session %r: %s", request.session, Rejected(answer))
    return True


def _alive(steps: "WeakValueDictionary[str, Step]") -> "list[Step]":
    return [step for reference in steps.valuerefs() if (step := reference())]


_links: WeakSet[Link] = WeakSet()


@atexit.register
def _at_exit() -> None:
    deadline = monotonic() + _EXIT_S
    for link in list(_links):
        for step in _alive(link.open_steps):
            step.finish()
        link.close(deadline - monotonic())


def _after_fork() -> None:
    for link in _links:
        link.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
