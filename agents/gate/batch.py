"""One transaction for many requests: lock, decide each in order, write in bulk, commit."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from django.db import transaction

from agents import keys
from agents.config import Config, current_config
from agents.desk import Desk, light_sessions
from agents.gate.checks import answer_check
from agents.gate.intake import Item, Job, SpanItem, VisitItem, problem
from agents.gate.journal import Journal
from agents.gate.records import apply_record
from agents.gate.roster import Roster
from agents.hosts import visits
from agents.hosts.calls import Calls
from agents.hosts.limits import LimitBook, limit_book
from agents.hosts.meters import Meters
from agents.models import Session
from agents.otlp import marks, placing
from brakeline.wire import Check, Problem, Remaining, Reply, State
from ledger import clock, locks
from ledger.books import Books
from ledger.bulk import Table, fast_transaction
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd

LOCK_TIMEOUT_MS = 250
_MAX_KNOWN_TENANTS = 20_000

Notice = Callable[[], object]

_tenants = Table(Tenant)


def run_batch(
    jobs: Sequence[Job], *, skip_busy: bool = False, now_ms: int | None = None, committing: Notice | None = None
) -> None:
    """Give each job its answer. With `skip_busy`, jobs that need a lock which another writer holds get none.

    `committing` is called when nothing is left to do but wait for the database.
    """
    config = current_config()
    for job in jobs:
        if job.key.sha256 not in config.keys:
            job.answer = problem(Refused("This key has been revoked", status=401))
    jobs = [job for job in jobs if job.answer is None]
    if not jobs:
        return
    book, tenants = limit_book(config), _find_tenants(config, {job.tenant for job in jobs})
    with fast_transaction():
        if (book.shared or book.keys) and any(_draws_on_shared(book, job) for job in jobs):
            locks.lock_tenants([], shared=True, timeout_ms=LOCK_TIMEOUT_MS, skip_busy=skip_busy)
            if skip_busy and not locks.try_shared():
                jobs = [job for job in jobs if not _draws_on_shared(book, job)]
        books = Books(tenants.values(), config.installation, now_ms, timeout_ms=LOCK_TIMEOUT_MS, skip_busy=skip_busy)
        desk, locked = Desk(config, books, light_sessions), books.tenants
        ours = [(tenant_id, job) for job in jobs if (tenant_id := tenants[job.tenant].id) in locked]
        answers = _answer_all(desk, book, ours)
        desk.flush()
        if committing:
            committing()
    for job, answer in answers:
        job.answer = answer
    config.tenants.update((tenant.name, tenant) for tenant in locked.values())
    for sha256 in {job.key.sha256 for job in jobs}:
        keys.note_use(config.keys[sha256], desk.now_ms)


def _draws_on_shared(book: LimitBook, job: Job) -> bool:
    """Whether it may touch a limit that spans tenants. A record with no `kind` could be an HTTP request's."""
    if job.key.id in book.keys:
        return True
    if not book.shared or not isinstance(job, Item):
        return False
    calls = [job.request.check, *[report.record for report in job.reports]]
    return any(call and (not call.kind or (call.kind == "http" and _is_shared(book, call.name))) for call in calls)


def _is_shared(book: LimitBook, host: str | None) -> bool:
    return host is None or book.shared_for(host) is not None


def _answer_all(desk: Desk, book: LimitBook, jobs: list[tuple[int, Job]]) -> list[tuple[Job, Any]]:
    meters = Meters(desk.now_ms)
    answers: list[tuple[Job, Any]] = []
    items: list[tuple[int, Item]] = []
    callers: list[tuple[int, VisitItem]] = []
    traced: list[tuple[int, SpanItem]] = []
    for tenant_id, job in jobs:
        try:
            if book.keys and (rate := book.keys.get(job.key.id)):
                visits.admit_key(meters, job.key, rate, desk.now_ms)
        except Refused as error:
            answers.append((job, problem(error)))
        else:
            if isinstance(job, Item):
                items.append((tenant_id, job))
            elif isinstance(job, VisitItem):
                callers.append((tenant_id, job))
            else:
                traced.append((tenant_id, job))
    marks.note_guarded(items, desk.now_ms)
    if traced:
        for (tenant_id, job), placed in zip(traced, placing.place(traced, desk.now_ms), strict=True):
            items += [(tenant_id, item) for item in placed]
            answers.append((job, placed))
    if callers:
        visits.load(meters, [(tenant_id, job.visit) for tenant_id, job in callers])
        for tenant_id, job in callers:
            answers.append((job, visits.admit(meters, book, desk.books.tenants[tenant_id], job.visit, desk.now_ms)))
    if items:
        roster, calls = Roster(desk, items), Calls(desk, book, meters)
        journal = Journal(desk, _step_keys(roster, items))
        if requests := _http_checks(roster, items):
            calls.load(requests)
        answers += [(item, _answer(desk, roster, journal, calls, tenant_id, item)) for tenant_id, item in items]
        journal.flush()
        roster.drop_unused()
    meters.flush()
    return answers


def _http_checks(roster: Roster, items: list[tuple[int, Item]]) -> list[tuple[Session, Check]]:
    return [
        (roster.by_name[tenant_id, item.request.session], check)
        for tenant_id, item in items
        if (check := item.request.check) and check.kind == "http"
    ]


def _find_tenants(config: Config, names: set[str]) -> dict[str, Tenant]:
    known = config.tenants
    if len(known) > _MAX_KNOWN_TENANTS:
        known.clear()
    if unknown := sorted(names - known.keys()):
        with transaction.atomic():
            known.update((each.name, each) for each in _tenants.select(("name",), [(name,) for name in unknown]))
            missing = [name for name in unknown if name not in known]
            _tenants.insert([_tenants.new(name=name, created_ms=clock.now_ms()) for name in missing], unless=("name",))
            created = _tenants.select(("name",), [(name,) for name in missing])
        known.update((each.name, each) for each in created)
    return {name: known[name] for name in names}


def _step_keys(roster: Roster, items: list[tuple[int, Item]]) -> set[tuple[int, str]]:
    found = set()
    for tenant_id, item in items:
        session = roster.by_name[tenant_id, item.request.session]
        if session.last_seq:
            if check := item.request.check:
                found.add((session.id, check.id))
            for report in item.reports:
                found.add((session.id, report.record.id))
    return found


def _answer(desk: Desk, roster: Roster, journal: Journal, calls: Calls, tenant_id: int, item: Item) -> Reply | Problem:
    request = item.request
    try:
        lineage = roster.enter(tenant_id, item)
        session = lineage[0]
        if item.reports or request.check:
            desk.see(lineage)
        _apply_records(desk, journal, calls, lineage, item)
        desk.refresh_state(lineage)
        reply = answer_check(desk, journal, calls, lineage, item, request.check) if request.check else Reply()
    except Refused as error:
        return problem(error)
    if request.check and request.check.kind == "http" and reply.verdict == "allow":
        reply.host = calls.use_of(lineage, request.check.name)
    if request.finish and session.state == "running":
        desk.set_state(session, "finished")
    # An order that carries a note has been seen only once a verdict has taken the note along.
    if session.ordered_ms and not session.order_seen_ms and not (session.note and session.state == "running"):
        session.order_seen_ms = desk.now_ms
        desk.stepped([session])
    reply.state, reply.remaining = cast(State, session.state), _remaining(desk, lineage)
    if reply.verdict is None and session.reason:
        reply.layer, reply.rule, reply.message = session.layer, session.rule, session.reason  # type: ignore[assignment]
    if reply.verdict == "stop" or session.state in ("stopped", "killed"):
        reply.closing_message = session.limits.policy.closing_message
    return reply


def _apply_records(desk: Desk, journal: Journal, calls: Calls, lineage: list[Session], item: Item) -> None:
    """Book every good record, then raise for the first bad one."""
    first_error = None
    for index, report in enumerate(item.reports):
        try:
            apply_record(desk, journal, calls, lineage, report)
        except Refused as error:
            first_error = first_error or Refused(error.detail, f"record[{index}].{error.field}", error.status)
    if first_error:
        raise first_error


def _remaining(desk: Desk, lineage: list[Session]) -> Remaining:
    steps = tokens = nanos = 2**63
    for member in lineage:
        limits = member.limits
        steps = min(steps, limits.max_steps - member.steps)
        tokens = min(tokens, limits.max_tokens - member.tokens - member.held_tokens)
        nanos = min(nanos, limits.max_cost_nanos - member.spent_nanos - member.held_nanos)
    tenant_nanos = min([budget.free for budget in desk.books.budgets[lineage[0].tenant_id]])
    return Remaining(max(0, steps), max(0, tokens), to_usd(max(0, nanos)), to_usd(tenant_nanos))
