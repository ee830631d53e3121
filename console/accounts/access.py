"""Who may do what. Pages, fragments, sockets and exports all ask here.

    @requires(Can.CONTROL)                     the role
    def kill(request, pk):
        session = get_object_or_404(visible(request.user, Session.objects.all()), pk=pk)      the tenant

    @requires(Can.EDIT_CAPS, everywhere=True)  an action on the whole installation, closed to tenant-bound users

Templates have `{% if can.CONTROL %}` and `{% if can_everywhere.EDIT_CAPS %}`.
"""

from collections.abc import Callable
from enum import Enum
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any, TypeVar, cast

from asgiref.sync import sync_to_async
from django.contrib.auth.base_user import AbstractBaseUser
from django.contrib.auth.models import AnonymousUser
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from console.accounts.models import Role, User

Visitor = AbstractBaseUser | AnonymousUser
View = TypeVar("View", bound=Callable[..., Any])
Rows = TypeVar("Rows", bound=QuerySet[Any, Any])


class Can(Enum):
    VIEW_SESSIONS = "see sessions"
    VIEW_PAYLOADS = "read arguments and results"
    CONTROL = "pause, resume, cap or kill sessions"
    EDIT_POLICIES = "edit policies"
    VIEW_SPEND = "see spend"
    EDIT_CAPS = "edit tenants' caps"
    MANAGE_LEDGER = "manage prices and statements"
    MANAGE_ALERTS = "manage alerts"
    VIEW_AUDIT = "read the audit log"
    ADMINISTER = "manage people and keys"


_EVERYONE = {Can.VIEW_SESSIONS, Can.VIEW_SPEND}
ABILITIES: dict[str, set[Can]] = {
    Role.ADMIN: set(Can),
    Role.OPERATOR: _EVERYONE | {Can.VIEW_PAYLOADS, Can.CONTROL, Can.EDIT_POLICIES, Can.MANAGE_ALERTS, Can.VIEW_AUDIT},
    Role.FINANCE: _EVERYONE | {Can.EDIT_CAPS, Can.MANAGE_LEDGER},
    Role.VIEWER: _EVERYONE | {Can.VIEW_PAYLOADS},
}


def tenant_ids(user: Visitor) -> frozenset[int] | None:
    """The ids of the tenants that the user may see, or None for all. Costs one query for each user object."""
    return user.tenant_ids if isinstance(user, User) and user.is_active else frozenset()


def can(user: Visitor, ability: Can, *, everywhere: bool = False) -> bool:
    """With `everywhere`, the action concerns the whole installation, and no tenant-bound user may take it."""
    if not (isinstance(user, User) and user.is_active and ability in ABILITIES[user.role]):
        return False
    return not everywhere or user.tenant_ids is None


def require(user: Visitor, ability: Can, *, everywhere: bool = False) -> None:
    if not can(user, ability):
        raise PermissionDenied(f"Your role may not {ability.value}.")
    if everywhere and tenant_ids(user) is not None:
        raise PermissionDenied("This concerns every tenant, and your account is limited to some.")


def requires(ability: Can, *, everywhere: bool = False) -> Callable[[View], View]:
    def decorate(view: View) -> View:
        def check(request: HttpRequest) -> None:
            require(request.user, ability, everywhere=everywhere)

        def sync_view(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            check(request)
            return view(request, *args, **kwargs)

        async def async_view(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            await sync_to_async(check)(request)
            return await view(request, *args, **kwargs)

        return cast(View, wraps(view)(async_view if iscoroutinefunction(view) else sync_view))

    return decorate


def visible(user: Visitor, queryset: Rows, tenant_field: str = "tenant") -> Rows:
    """The rows of the user's tenants. For tenants themselves, pass `tenant_field="pk"`."""
    ids = tenant_ids(user)
    return queryset if ids is None else queryset.filter(**{f"{tenant_field}__in": ids})


def template_abilities(user: Visitor) -> dict[str, Any]:
    """The context that permission checks in templates need. Pass it when rendering without a request."""
    return {
        "can": SimpleLazyObject(lambda: {each.name: can(user, each) for each in Can}),
        "can_everywhere": SimpleLazyObject(lambda: {each.name: can(user, each, everywhere=True) for each in Can}),
    }


def abilities(request: HttpRequest) -> dict[str, Any]:
    return template_abilities(getattr(request, "user", AnonymousUser()))
