"""`brakeline key` and `brakeline user`."""

import sys

from django.conf import settings
from django.core.exceptions import ValidationError

from console.cli.startup import prepare
from console.environment import last_url
from ledger.errors import Refused

ACTOR = "command line"


def create_key(role: str, tenant: str | None, name: str) -> None:
    prepare()
    from agents import keys
    from ledger.tenants import typed_tenant

    print(keys.create_key(role, None if tenant is None else typed_tenant(tenant), name, created_by=ACTOR))


def create_user(name: str, role: str, tenant: list[str], password_stdin: bool) -> None:
    prepare()
    from console.accounts import people

    password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
    try:
        people.add(ACTOR, name, role, tenant, password)
    except ValidationError as error:
        raise Refused(f"The name {name!r} was not added. {' '.join(error.messages)}") from None
    if password is None:
        print_link(name)


def print_link(name: str | None) -> None:
    prepare()
    from console.accounts import links
    from console.accounts.models import User, fold

    user = None if name is None else User.objects.filter(folded_name=fold(name), is_active=True).first()
    if name is not None and user is None:
        raise Refused(f"No active person is named {name!r}. Leave the name out for a link that makes a new admin.")
    print(f"{settings.PUBLIC_URL or last_url(settings.DATA_DIR)}{links.issue(ACTOR, user)}")
