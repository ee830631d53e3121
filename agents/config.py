"""Keys, policies, prices and standing orders, kept in memory for as long as the installation's revision stands."""

from typing import Any

from agents.models import Action, ApiKey, PolicyVersion, Session, StandingOrder
from agents.rules.policy import Limits, resolve
from ledger import installation
from ledger.models import Installation, Tenant
from ledger.pricing.book import load_price_book

_CAPS = {"max_steps": "max_steps", "max_tokens": "max_tokens", "max_cost_nanos": "max_cost_usd"}


class Config:
    def __init__(self, row: Installation) -> None:
        self.installation = row
        self.keys = {key.sha256: key for key in ApiKey.objects.filter(revoked_ms=None).select_related("tenant")}
        self.prices = load_price_book()
        self.orders = list(StandingOrder.objects.filter(lifted_ms=None).order_by("id"))
        # Filled by the gate, to choose its locks. Caps are always read afresh.
        self.tenants: dict[str, Tenant] = {}
        versions = PolicyVersion.objects.filter(current=True).values_list("agent", "tenant_id", "document")
        self._documents: dict[tuple[str, int | None], dict[str, Any]] = {
            (agent, tenant_id): document for agent, tenant_id, document in versions
        }
        self._limits = {
            (agent, tenant_id): Limits.of(resolve(self._documents.get((agent, None), {}), document))
            for (agent, tenant_id), document in self._documents.items()
        }
        self._default = Limits.of(resolve())
        self.policies = [limits.policy for limits in (self._default, *self._limits.values())]
        self.has_time_limits = any(limits.policy.max_duration_s for limits in self._limits.values())

    def limits_for(self, agent: str, tenant_id: int | None) -> Limits:
        """The agent's policy with the tenant's override, before any operator's order."""
        return self._limits.get((agent, tenant_id)) or self._limits.get((agent, None)) or self._default

    def limits_of(self, session: Session) -> Limits:
        """An operator's limit on the session replaces the policy's, and a standing cap can only lower either."""
        limits = self.limits_for(session.agent, session.tenant_id)
        untouched = session.max_steps is None and session.max_tokens is None and session.max_cost_nanos is None
        if untouched and not self.orders and not session.observed:
            return limits
        caps = [order for order in self.orders if order.action == Action.CAP and order.covers(session)]
        values, ordered = [], set()
        for field, rule in _CAPS.items():
            own = getattr(session, field)
            standing = [cap for order in caps if (cap := getattr(order, field)) is not None]
            # In shadow mode the policy's own figure refuses nothing, so it must not undercut an order.
            if own is None and not (standing and limits.policy.mode == "shadow"):
                values.append(min([getattr(limits, field), *standing]))
            else:
                values.append(min(standing if own is None else [own, *standing]))
            if own is not None or standing:
                ordered.add(rule)
        return Limits(limits.policy, values[0], values[1], values[2], frozenset(ordered), session.observed)


_latest: Config | None = None


def current_config() -> Config:
    """The configuration as committed now. One look-up, unless it has changed."""
    global _latest
    row, known = installation.current(), _latest
    if known is None or known.installation.revision != row.revision:
        known = _latest = Config(row)
    return known


def known_config() -> Config | None:
    """The configuration as last read, without touching the database."""
    return _latest
