"""Setting and removing this installation's own prices. Neither changes what is already booked."""

from typing import Any

import msgspec
from django.db import transaction

from ledger import audit, installation
from ledger.bulk import Table
from ledger.errors import Refused
from ledger.pricing.models import ALWAYS, PriceOverride
from ledger.pricing.terms import Terms

_table = Table(PriceOverride)


def identity(terms: Terms) -> dict[str, Any]:
    """What makes two overrides the same one, so that the later replaces the earlier."""
    return {
        "kind": terms.kind,
        "name": terms.name.strip().lower(),
        "provider": terms.provider.strip().lower(),
        "service_tier": terms.service_tier.strip().lower(),
        "above_input_tokens": terms.above_input_tokens,
        "starts_on": terms.starts_on or ALWAYS,
    }


_IDENTITY = tuple(identity(Terms(name="any")))


def as_row(terms: Terms) -> PriceOverride:
    rates = {name: f"{abs(amount).normalize():f}" for name, amount in terms.amounts.items()}
    return PriceOverride(**identity(terms), ends_on=terms.ends_on, note=terms.note, rates=rates)


def key_of(override: PriceOverride) -> tuple[Any, ...]:
    return tuple(getattr(override, name) for name in _IDENTITY)


def set_price(terms: Terms, actor: str) -> PriceOverride:
    terms.validate()
    with transaction.atomic():
        set_prices([as_row(terms)], actor)
        return PriceOverride.objects.get(**identity(terms))


def set_prices(overrides: list[PriceOverride], actor: str) -> None:
    """Saves valid rows with different identities, all or none."""
    while True:
        # The gate waits for the transaction, so all is worked out first, and again if prices may have changed since.
        revision = installation.current().revision
        stored = {key_of(old): old for old in PriceOverride.objects.filter(name__in={new.name for new in overrides})}
        added: list[PriceOverride] = []
        changed: list[PriceOverride] = []
        entries = []
        for new in overrides:
            old = stored.get(key_of(new))
            if not old or old.terms != new.terms:
                (changed if old else added).append(_as_stored(new, old.id if old else None))
                before = describe(old) if old else {}
                entries.append(audit.Change(new.name, audit.encoded(before), audit.encoded(describe(new))))
        with transaction.atomic():
            if installation.locked().revision == revision:
                installation.touch()
                _table.insert(added)
                _table.update(changed, ("ends_on", "rates", "note"))
                audit.log_many(actor, "price.set", entries)
                return


def _as_stored(override: PriceOverride, override_id: int | None) -> PriceOverride:
    values = msgspec.to_builtins({name: getattr(override, name) for name in _table.written})
    return _table.new(id=override_id, **values | {"rates": msgspec.json.encode(override.rates).decode()})


@transaction.atomic
def remove_price(override_id: int, actor: str) -> None:
    installation.touch()
    old = PriceOverride.objects.filter(id=override_id).first()
    if old is None:
        raise Refused("There is no such price.", status=404)
    audit.log(actor, "price.remove", old.name, before=describe(old))
    old.delete()


def describe(override: PriceOverride) -> dict[str, Any]:
    return dict(msgspec.to_builtins(override.terms))
