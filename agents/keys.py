"""API keys. They are long and random, so a plain SHA-256 keeps them as safe as a slow hash would."""

import hashlib
import secrets
from collections.abc import Collection

from django.db import transaction

from agents.models import ApiKey, KeyRole
from ledger import audit, clock, installation
from ledger.errors import Refused
from ledger.models import Tenant


def fingerprint(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def bearer_fingerprint(authorization: str) -> str:
    """The fingerprint of the key in an Authorization header, or empty."""
    scheme, _, secret = authorization.partition(" ")
    return fingerprint(secret.strip()) if scheme.lower() == "bearer" else ""


def require_role(key: ApiKey | None, roles: Collection[str]) -> ApiKey:
    if key is None:
        raise Refused("Send a valid API key, as `Authorization: Bearer <key>`", status=401)
    if key.role not in roles:
        raise Refused(f"This call needs a key with the role {' or '.join(roles)}, not {key.role}", status=403)
    return key


@transaction.atomic
def create_key(role: str, tenant: Tenant | None = None, name: str = "", created_by: str = "") -> str:
    """Return the new key, which cannot be read again."""
    secret = f"bl_{secrets.token_hex(24)}"
    key = ApiKey.objects.create(
        role=KeyRole(role),
        tenant=tenant,
        name=name,
        prefix=secret[:9],
        sha256=fingerprint(secret),
        created_by=created_by,
    )
    installation.touch()
    audit.log(created_by, "key.create", str(key), tenant_id=key.tenant_id, after={"role": role})
    return secret


@transaction.atomic
def revoke_key(key: ApiKey, actor: str) -> None:
    key.revoked_ms = clock.now_ms()
    key.save(update_fields=["revoked_ms"])
    installation.touch()
    audit.log(actor, "key.revoke", str(key), tenant_id=key.tenant_id)


def note_use(key: ApiKey, now_ms: int) -> None:
    if key.last_used_ms is None or now_ms - key.last_used_ms >= clock.MINUTE_MS:
        key.last_used_ms = now_ms
        ApiKey.objects.filter(id=key.id).update(last_used_ms=now_ms)
