"""The management API for tenants and sessions."""

from decimal import Decimal
from typing import Annotated, Literal, cast

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from agents.api.registry import endpoint
from agents.config import current_config
from agents.controls import MAX_NOTE_CHARS, Limit, Order, give_order
from agents.models import ApiKey, KeyRole, Session
from agents.rules.briefing import instructions
from agents.rules.policy import Count
from brakeline import wire
from ledger import clock, tenants
from ledger.books import read_budgets
from ledger.errors import Refused
from ledger.models import DEFAULT_DAILY_CAP_NANOS, Tenant
from ledger.money import to_nanos, to_usd


class TenantCaps(Struct, forbid_unknown_fields=True):
    """What is left out takes its default. A cap of zero refuses everything."""

    daily_cap_usd: Decimal = Decimal(to_usd(DEFAULT_DAILY_CAP_NANOS))
    monthly_cap_usd: Decimal | None = None
    timezone: wire.Id = "UTC"


class TenantView(Struct):
    """`spent_today_usd` and `held_usd` are for the tenant's own day, which ends at `resets_at`."""

    tenant: str
    daily_cap_usd: str
    monthly_cap_usd: str | None
    timezone: str
    spent_today_usd: str
    held_usd: str
    resets_at: str


class SessionChange(Struct, forbid_unknown_fields=True):
    """A limit of null goes back to the policy's. Raising the limit that stopped a session resumes it."""

    state: Literal["paused", "running", "killed"] | UnsetType = UNSET
    max_steps: Count | UnsetType | None = UNSET
    max_tokens: Count | UnsetType | None = UNSET
    max_cost_usd: Decimal | UnsetType | None = UNSET
    note: Annotated[str, Meta(max_length=MAX_NOTE_CHARS, description="For the model, with its next verdict")] = ""
    reason: Annotated[str, Meta(max_length=500, description="For the audit log and the agent")] = ""


class SessionView(Struct, kw_only=True):
    """Steps, tokens and amounts include sub-agents. `layer`, `rule` and `message` say why it is halted."""

    tenant: str
    session: str
    agent: str
    parent: str | None
    labels: dict[str, str]
    observed: bool
    state: wire.State
    layer: str | None
    rule: str | None
    message: str | None
    steps: int
    tokens: int
    spent_usd: str
    held_usd: str
    max_steps: int
    max_tokens: int
    max_cost_usd: str


def amount(usd: Decimal, field: str) -> int:
    try:
        return to_nanos(usd)
    except ValueError as error:
        raise Refused(f"{field}: {error}", field) from None


def find_tenant(name: str) -> Tenant:
    tenant = Tenant.objects.filter(name=name).first()
    if tenant is None:
        raise Refused(f"There is no tenant {name}", "tenant", 404)
    return tenant


@endpoint("GET", "tenants/{tenant}")
def get_tenant(key: ApiKey, tenant: str) -> TenantView:
    """A tenant's caps and today's spend."""
    row = find_tenant(tenant)
    today = next(iter(read_budgets([row], current_config().installation, clock.now_ms())[row.id].values()))
    assert today.resets_ms
    figures = {"spent_today_usd": to_usd(today.spent), "held_usd": to_usd(today.held)}
    described = {"tenant": row.name, "resets_at": clock.to_iso(today.resets_ms)} | tenants.describe(row) | figures
    return msgspec.convert(described, TenantView)


@endpoint("PUT", "tenants/{tenant}")
def put_tenant(key: ApiKey, tenant: str, body: TenantCaps) -> TenantView:
    """Create a tenant or replace its caps and time zone."""
    tenants.set_caps(
        tenant,
        daily_cap_nanos=amount(body.daily_cap_usd, "daily_cap_usd"),
        monthly_cap_nanos=None if body.monthly_cap_usd is None else amount(body.monthly_cap_usd, "monthly_cap_usd"),
        timezone=body.timezone,
        actor=str(key),
    )
    return get_tenant(key, tenant)


@endpoint("GET", "briefing", roles=(KeyRole.AGENT, KeyRole.ADMIN))
def get_briefing(key: ApiKey, agent: str = "default", tenant: str | None = None) -> wire.Briefing:
    """An agent's limits, and how to behave under them, as text for a system prompt."""
    tenant_id = Tenant.objects.filter(name=tenant).values_list("id", flat=True).first() if tenant else None
    limits = current_config().limits_for(agent, tenant_id)
    return wire.Briefing(instructions=instructions(limits), closing_message=limits.policy.closing_message)


@endpoint("GET", "keys/peers", roles=(KeyRole.AGENT,))
def get_peer_keys(key: ApiKey, tenant: str | None = None) -> wire.PeerKeys:
    """The agent keys bound to the tenant, or to none if there is none. The caller may deliver their records."""
    peers = ApiKey.objects.filter(role=KeyRole.AGENT, tenant__name=tenant)
    return wire.PeerKeys(prefixes=list(peers.values_list("prefix", flat=True)))


@endpoint("GET", "tenants/{tenant}/sessions/{session}")
def get_session(key: ApiKey, tenant: str, session: str) -> SessionView:
    """A session's state, use and limits."""
    row = _find_session(tenant, session)
    limits = current_config().limits_of(row)
    return SessionView(
        tenant=tenant,
        session=row.key,
        agent=row.agent,
        parent=row.parent.key if row.parent else None,
        labels=row.label_map,
        observed=row.observed,
        state=cast(wire.State, row.state),
        layer=row.layer or None,
        rule=row.rule or None,
        message=row.reason or None,
        steps=row.steps,
        tokens=row.tokens,
        spent_usd=to_usd(row.spent_nanos),
        held_usd=to_usd(row.held_nanos),
        max_steps=limits.max_steps,
        max_tokens=limits.max_tokens,
        max_cost_usd=to_usd(limits.max_cost_nanos),
    )


@endpoint("PATCH", "tenants/{tenant}/sessions/{session}")
def patch_session(key: ApiKey, tenant: str, session: str, body: SessionChange) -> SessionView:
    """Pause, resume, kill or cap a session and its sub-agents. A kill is final."""
    cost = amount(body.max_cost_usd, "max_cost_usd") if isinstance(body.max_cost_usd, Decimal) else body.max_cost_usd
    stated: dict[Limit, int | UnsetType | None] = {
        "max_steps": body.max_steps,
        "max_tokens": body.max_tokens,
        "max_cost_nanos": cost,
    }
    limits = {name: value for name, value in stated.items() if value is not UNSET}
    order = Order(None if body.state is UNSET else body.state, limits, body.note)
    changed = give_order([_find_session(tenant, session)], order, actor=str(key), reason=body.reason)
    if not changed and order not in (Order(), Order("killed")):
        raise Refused("This session is killed, which is final", "state", 409)
    return get_session(key, tenant, session)


def _find_session(tenant: str, key: str) -> Session:
    session = Session.objects.select_related("parent").filter(tenant=find_tenant(tenant), key=key).first()
    if session is None:
        raise Refused(f"Tenant {tenant} has no session {key}", "session", 404)
    return session
