"""Starts trials and works on them, a slice at a time."""

import logging
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice, repeat
from operator import attrgetter

from django.db import InterfaceError, OperationalError, transaction
from django.db.models import Max, Q, QuerySet

from agents import booking
from agents.models import Phase, PolicyVersion, Session, Step
from agents.policies import Document, checked
from agents.rules.policy import Policy, resolve
from agents.trials.family import FamilyReplay, members_of
from agents.trials.models import Refusal, Side, Trial
from agents.trials.stored import run_step
from ledger import clock
from ledger.models import Tenant

logger = logging.getLogger(__name__)

USUAL_SESSIONS = 1000
MAX_SESSIONS = 10_000
SLICE_S = 1.0
KEPT_MS = 7 * 24 * 60 * clock.MINUTE_MS
_SESSIONS_AT_ONCE = 200
_STEPS_AT_ONCE = 200
_STEPS_BETWEEN_YIELDS = 8


def sessions_of(agent: str, tenant: Tenant | None) -> QuerySet[Session]:
    """Newest first, without those that are part of another session of the same agent."""
    own = Session.objects.filter(Q(tenant=tenant) if tenant else Q(), agent=agent, steps__gt=0)
    return own.exclude(parent__agent=agent).defer("packed_memory").order_by("-id")


@transaction.atomic
def start_trial(
    agent: str,
    draft: Document,
    *,
    tenant: Tenant | None = None,
    based_on: int = 0,
    actor: str,
    sessions: int = USUAL_SESSIONS,
) -> Trial:
    """Try the draft on the agent's latest sessions, in place of the actor's unfinished trial. Raises `Refused`."""
    Trial.objects.filter(author=actor, agent=agent, tenant=tenant, finished_ms=None).delete()
    Trial.objects.filter(created_ms__lt=clock.now_ms() - KEPT_MS).delete()
    ids = list(sessions_of(agent, tenant).values_list("id", flat=True)[: min(sessions, MAX_SESSIONS)])
    return Trial.objects.create(
        agent=agent,
        tenant=tenant,
        draft=checked(agent, draft, tenant),
        based_on=based_on,
        as_of_id=PolicyVersion.objects.aggregate(latest=Max("id"))["latest"] or 0,
        author=actor,
        oldest_id=min(ids, default=0),
        next_id=max(ids, default=0),
        total=len(ids),
        finished_ms=None if ids else clock.now_ms(),
    )


def advance(slice_s: float = SLICE_S) -> bool:
    """Work on the trial that has waited longest, and store the progress. False if there is none."""
    trial = Trial.objects.filter(finished_ms=None).select_related("tenant").order_by("worked_ms").first()
    if trial is None:
        return False
    unchanged = Trial.objects.filter(id=trial.id, next_id=trial.next_id, finished_ms=None)
    try:
        refusals = _Slice(trial).run(time.monotonic() + slice_s)
    except (OperationalError, InterfaceError):
        raise
    except Exception:
        logger.exception("Trial %d failed", trial.id)
        unchanged.update(failed=True, finished_ms=clock.now_ms())
        return True
    with transaction.atomic():
        if unchanged.update(worked_ms=clock.now_ms()):
            trial.save(update_fields=_Slice.CHANGES)
            Refusal.objects.bulk_create(refusals)
    return True


class _Slice:
    CHANGES = ("next_id", "done", "replayed", "left_out", "aged", "steps", "cost_nanos", "finished_ms")

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.refusals: list[Refusal] = []
        self.policies = lru_cache(maxsize=None)(self._policies)

    def run(self, deadline: float) -> list[Refusal]:
        trial = self.trial
        remaining = sessions_of(trial.agent, trial.tenant).filter(id__range=(trial.oldest_id, trial.next_id))
        batch = list(remaining[:_SESSIONS_AT_ONCE])
        for session in batch:
            if not self._is_nested(session):
                self._replay(session)
            trial.done, trial.next_id = min(trial.total, trial.done + 1), session.id - 1
            if time.monotonic() > deadline:
                break
        if not batch or trial.next_id < trial.oldest_id:
            trial.finished_ms = clock.now_ms()
        return self.refusals

    def _is_nested(self, session: Session) -> bool:
        while session.parent:
            session = session.parent
            if session.agent == self.trial.agent:
                return True
        return False

    def _policies(self, tenant_id: int) -> dict[Side, Policy]:
        trial = self.trial
        versions = PolicyVersion.objects.filter(agent=trial.agent, id__lte=trial.as_of_id).order_by("-version")
        documents = versions.values_list("document", flat=True)
        base, override = documents.filter(tenant=None).first() or {}, documents.filter(tenant=tenant_id).first() or {}
        draft = resolve(base, trial.draft) if trial.tenant_id else resolve(trial.draft, override)
        return {Side.CURRENT: resolve(base, override), Side.DRAFT: draft}

    def _replay(self, top: Session) -> None:
        trial, members = self.trial, members_of(top)
        if members is None or any(each.steps_pruned for each in members):
            trial.left_out += 1
            return
        sides = {side: FamilyReplay(members, policy) for side, policy in self.policies(top.tenant_id).items()}
        aged = False
        for step in _steps_of(members):
            call = run_step(step)
            for replay in sides.values():
                replay.take(step, call)
            aged = aged or _has_aged(step)
            trial.steps += 1
            trial.cost_nanos += 0 if step.phase == Phase.RUNNING else step.cost_nanos
            # With one process, the gate shares this interpreter and must not wait for it.
            if trial.steps % _STEPS_BETWEEN_YIELDS == 0:
                time.sleep(0)
        trial.replayed += 1
        trial.aged += aged
        for side, replay in sides.items():
            if refusal := replay.refusal:
                refusal.trial, refusal.side = trial, side
                self.refusals.append(refusal)


def _steps_of(members: list[Session]) -> Iterator[Step]:
    """In the order that the gate saw them. For a short session, an ORM query would cost more than its replay."""
    keys: Iterator[tuple[int, int]]
    if len(members) > 1:
        keys = iter(Step.objects.filter(session__in=members).order_by("id").values_list("session_id", "seq"))
    else:
        keys = zip(repeat(members[0].id), range(1, members[0].last_seq + 1))
    while chunk := list(islice(keys, _STEPS_AT_ONCE)):
        yield from sorted(booking.steps.select(("session_id", "seq"), chunk), key=attrgetter("id"))


def _has_aged(step: Step) -> bool:
    """A hash without its content shows that the content was once stored."""
    return bool(step.result_hash and not (step.result or step.result_digest))
