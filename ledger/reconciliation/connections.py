"""Providers' admin keys. They are never shown, logged or audited."""

import os
import re

from django.db import transaction

from ledger import audit
from ledger.errors import Refused
from ledger.reconciliation.models import Connection
from ledger.sealing import seal, unseal


def key_variable(provider: str) -> str:
    return f"BRAKELINE_{provider.upper()}_ADMIN_KEY"


def environment_key(provider: str) -> str:
    return os.environ.get(key_variable(provider), "").strip()


def connection_of(provider: str) -> Connection:
    return Connection.objects.filter(provider=provider).first() or Connection(provider=provider)


def is_connected(connection: Connection) -> bool:
    return bool(connection.sealed_key or environment_key(connection.provider))


def admin_key(connection: Connection) -> str | None:
    return environment_key(connection.provider) or unseal(connection.sealed_key)


@transaction.atomic
def connect(provider: str, key: str, actor: str) -> None:
    if not re.fullmatch(r"[!-~]{8,500}", key := key.strip()):
        raise Refused("That is not a key: it has 8 to 500 letters, digits and signs, and no spaces.", "key")
    Connection.objects.update_or_create(
        provider=provider, defaults={"sealed_key": seal(key), "wanted": True, "next_try_ms": 0, "error": ""}
    )
    audit.log(actor, "provider.connect", provider)


@transaction.atomic
def disconnect(provider: str, actor: str) -> None:
    """Forgets the key. The reports pulled so far stay."""
    Connection.objects.filter(provider=provider).update(sealed_key="", error="")
    audit.log(actor, "provider.disconnect", provider)


def pull_soon(provider: str) -> None:
    """Has the next run pull both reports in full. It does not cut short a wait that the provider asked for."""
    Connection.objects.filter(provider=provider).update(wanted=True)
