"""Setting and removing this installation's own prices. Neither changes what is already booked."""

from typing import Any

import msgspec
from django.db import transaction

from ledger import audit, installation
from ledger.errors import Refused
from ledger.pricing.models import ALWAYS, PriceOverride
from ledger.pricing.terms import Terms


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


def as_row(terms: Terms) -> PriceOverride:
    rates = {name: f"{abs(amount).normalize():f}" for name, amount in terms.amounts.items()}
    return PriceOverride(**identity(terms), ends_on=terms.ends_on, note=terms.note, rates=rates)


@transaction.atomic
def set_price(terms: Terms, actor: str) -> PriceOverride:
    terms.validate()
    # Touching first makes writers of prices take turns.
    installation.touch()
    old, new = PriceOverride.objects.filter(**identity(terms)).first(), as_row(terms)
    if old and old.terms == new.terms:
        return old
    new.pk = old.pk if old else None
    new.save()
    audit.log(actor, "price.set", new.name, before=describe(old) if old else None, after=describe(new))
    return new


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
