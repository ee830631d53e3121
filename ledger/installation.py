"""Installation-wide caps, and the revision that tells every process to reload what it keeps in memory."""

import secrets

from django.db import transaction

from ledger import audit
from ledger.bulk import Table
from ledger.models import Installation
from ledger.money import to_usd

_table = Table(Installation)


def current() -> Installation:
    rows = _table.select(("id",), [(1,)])
    return rows[0] if rows else Installation(id=1)


def locked() -> Installation:
    """The row, which nobody else can touch until the transaction ends."""
    return Installation.objects.select_for_update().get_or_create(id=1)[0]


def touch() -> None:
    """Call in any transaction that changes a key, policy, price or standing order."""
    # Random, not counted, so that a restored backup can never repeat a revision that a process has seen.
    Installation.objects.update_or_create(id=1, defaults={"revision": secrets.randbits(62)})


@transaction.atomic
def set_caps(
    *, daily_cap_nanos: int | None, monthly_cap_nanos: int | None, pool_cap_nanos: int, actor: str, reason: str = ""
) -> None:
    touch()
    before = describe(current())
    Installation.objects.update(
        daily_cap_nanos=daily_cap_nanos, monthly_cap_nanos=monthly_cap_nanos, pool_cap_nanos=pool_cap_nanos
    )
    audit.log(actor, "installation.caps", "installation", reason=reason, before=before, after=describe(current()))


def describe(row: Installation) -> dict[str, str | None]:
    caps = {"daily": row.daily_cap_nanos, "monthly": row.monthly_cap_nanos, "pool": row.pool_cap_nanos}
    return {f"{name}_cap_usd": None if nanos is None else to_usd(nanos) for name, nanos in caps.items()}
