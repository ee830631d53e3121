"""One-time links, which stand in for default passwords and for e-mail. Only their hashes are stored."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from agents.keys import fingerprint
from console.accounts.models import Role, SignInLink, User
from ledger import audit

LIFETIME = timedelta(days=3)
DEMO_USER = "demo"


def _create(user: User | None, *, first_admin: bool = False, sets_password: bool = True) -> str:
    token = secrets.token_urlsafe(24)
    SignInLink.objects.filter(expires_at__lte=timezone.now()).delete()
    if user:
        user.links.all().delete()
    SignInLink.objects.create(
        token_hash=fingerprint(token),
        user=user,
        first_admin=first_admin,
        sets_password=sets_password,
        expires_at=timezone.now() + LIFETIME,
    )
    return reverse("accounts:welcome", args=[token])


@transaction.atomic
def issue(actor: str, user: User | None) -> str:
    """The path of a link that sets the user's password, in place of any earlier one, or that makes a new admin."""
    audit.log(actor, "user.link", user.username if user else "a new admin")
    return _create(user)


def _has_admin() -> bool:
    return User.objects.filter(role=Role.ADMIN, bound=False, is_active=True).exists()


def first_admin_link() -> str | None:
    return None if _has_admin() else _create(None, first_admin=True)


def demo_link() -> str:
    user, _ = User.objects.get_or_create(username=DEMO_USER, defaults={"role": Role.ADMIN, "password": "!"})
    return _create(user, sets_password=False)


def valid(token: str) -> QuerySet[SignInLink]:
    links = SignInLink.objects.filter(token_hash=fingerprint(token), expires_at__gt=timezone.now())
    # Links printed at start stay in logs, so they die as soon as there is an admin.
    return links.filter(first_admin=False) if _has_admin() else links
