"""One transaction for many requests: lock, decide each in order, write in bulk, commit."""

from typing import cast

from django.db import transaction

from agents import keys
from agents.config import Config, current_config
from agents.desk import Desk, open_desk
from agents.gate.checks import answer_check
from agents.gate.intake import Item, problem
from agents.gate.journal import Journal
from agents.gate.records import apply_record
from agents.gate.roster import Roster
from agents.models import Session
from brakeline.wire import Problem, Remaining, Reply, State
from ledger import clock
from ledger.bulk import Table
from ledger.errors import Refused
from ledger.models import Tenant
from ledger.money import to_usd

LOCK_TIMEOUT_MS = 250
_MAX_KNOWN_TENANTS = 20_000

_tenants = Table(Tenant)


def run_batch(items: list[Item], *, skip_busy: bool = False, now_ms: int | None = None) -> None:
    """Give each item its answer. With `skip_busy`, items of a tenant that another writer has locked get none."""
    config = current_config()
    for item in items:
        if item.key.sha256 not in config.keys:
            item.answer = problem(Refused("This key has been revoked", status=401))
    items = [item for item in items if item.answer is None]
    if not items:
        return
    tenants = _find_tenants(config, {item.tenant for item in items})
    with open_desk(tenants.values(), config, now_ms=now_ms, timeout_ms=LOCK_TIMEOUT_MS, skip_busy=skip_busy) as desk:
        locked = desk.books.tenants
        ours = [(tenant_id, item) for item in items if (tenant_id := tenants[item.tenant].id) in locked]
        roster = Roster(desk, ours)
        journal = Journal(desk, _step_keys(roster, ours))
        answers = [_answer(desk, roster, journal, tenant_id, item) for tenant_id, item in ours]
        journal.flush()
        roster.drop_unused()
    for (_, item), answer in zip(ours, answers, strict=True):
        item.answer = answer
    config.tenants.update((tenant.name, tenant) for tenant in locked.values())
    for sha256 in {item.key.sha256 for item in items}:
        keys.note_use(config.keys[sha256], desk.now_ms)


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


def _answer(desk: Desk, roster: Roster, journal: Journal, tenant_id: int, item: Item) -> Reply | Problem:
    request = item.request
    try:
        lineage = roster.enter(tenant_id, item)
        session = lineage[0]
        if item.reports or request.check:
            desk.see(lineage)
        _apply_records(desk, journal, lineage, item)
        desk.refresh_state(lineage)
        reply = answer_check(desk, journal, lineage, item, request.check) if request.check else Reply()
    except Refused as error:
        return problem(error)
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


def _apply_records(desk: Desk, journal: Journal, lineage: list[Session], item: Item) -> None:
    """Book every good record, then raise for the first bad one."""
    first_error = None
    for index, report in enumerate(item.reports):
        try:
            apply_record(desk, journal, lineage, report)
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
