"""Adding people and changing their access. Every change is audited."""

from collections.abc import Sequence

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import transaction

from console.accounts.models import Role, User
from ledger import audit
from ledger.tenants import typed_tenant


def add(actor: str, name: str, role: str, tenant_names: Sequence[str] = (), password: str | None = None) -> User:
    user = User(username=name.strip(), role=role, bound=bool(tenant_names))
    if password is not None:
        validate_password(password)
    # Hashing is slow on purpose, so it is done before the transaction takes the write lock.
    user.set_password(password)
    with transaction.atomic():
        user.full_clean()
        user.save()
        user.tenants.set(map(typed_tenant, tenant_names))
        audit.log(actor, "user.create", user.username, after=_describe(user))
    return user


@transaction.atomic
def set_access(actor: str, user: User, role: str, tenant_names: Sequence[str]) -> None:
    before = _describe(user)
    if role != Role.ADMIN or tenant_names:
        _keep_an_admin(user)
    user.role, user.bound = role, bool(tenant_names)
    user.save(update_fields=["role", "bound"])
    user.tenants.set(map(typed_tenant, tenant_names))
    audit.log(actor, "user.change", user.username, before=before, after=_describe(user))


@transaction.atomic
def set_active(actor: str, user: User, active: bool) -> None:
    if not active:
        _keep_an_admin(user)
        user.session_epoch += 1
        user.links.all().delete()
    user.is_active = active
    user.save(update_fields=["is_active", "session_epoch"])
    audit.log(actor, "user.enable" if active else "user.disable", user.username)


@transaction.atomic
def untie(actor: str, user: User) -> None:
    """Signs them out. The next single sign-on under their name ties the account anew."""
    audit.log(actor, "user.untie", user.username, before={"identity": user.sso_identity})
    user.sso_identity, user.session_epoch = "", user.session_epoch + 1
    user.save(update_fields=["sso_identity", "session_epoch"])


def _keep_an_admin(leaving: User) -> None:
    admins = User.objects.select_for_update().filter(role=Role.ADMIN, bound=False, is_active=True).order_by("pk")
    if list(admins) == [leaving]:
        raise ValidationError(f"{leaving.username} is the only admin of all tenants. Make someone else one first.")


def _describe(user: User) -> dict[str, str]:
    return {"role": user.role, "tenants": ", ".join(user.tenants.order_by("name").values_list("name", flat=True))}
