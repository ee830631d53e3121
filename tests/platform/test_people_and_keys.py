import re

import pytest
from django.test import Client

from agents.keys import fingerprint
from agents.models import ApiKey
from console.accounts import people
from console.accounts.access import visible
from console.accounts.models import User
from ledger.errors import Refused
from ledger.models import AuditEntry, Tenant
from ledger.tenants import get_or_create_tenant
from tests.support.server import PASSWORD


def key_in(response):
    return re.search(r"bl_[0-9a-f]{48}", response.text)[0]


def test_an_invited_person_sets_a_password_and_gets_the_chosen_access(client_as):
    acme = get_or_create_tenant("Acme, Inc.")
    page = client_as("admin").post("/people/", {"username": "ops", "role": "operator", "tenants": "Acme, Inc.\r\n\r\n"})
    Client().post(re.search(r"/welcome/[\w-]+/", page.text)[0], {"password": PASSWORD})
    user = User.objects.get(username="ops")
    assert (user.role, user.tenant_ids, user.check_password(PASSWORD)) == ("operator", {acme.pk}, True)
    assert {"user.create", "user.link", "user.password"} <= {e.action for e in AuditEntry.objects.filter(target="ops")}


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"username": "OPS"}, "That name is taken."), ({"tenants": "acmee"}, "There is no tenant named acmee.")],
)
def test_a_bad_invitation_is_explained(client_as, fields, message):
    admin = client_as("admin")
    admin.post("/people/", {"username": "ops", "role": "viewer"})
    assert admin.post("/people/", {"username": "new", "role": "viewer", **fields}).text.count(message) == 1
    assert User.objects.count() == 2


def test_disabling_signs_a_person_out_for_good(client_as):
    admin, viewer = client_as("admin"), client_as("viewer")
    admin.post(f"/people/{viewer.user.pk}/disable/")
    assert viewer.get("/password/").status_code == 302
    admin.post(f"/people/{viewer.user.pk}/enable/")
    assert viewer.get("/password/").status_code == 302


def test_the_last_admin_cannot_be_disabled_demoted_or_bound(client_as):
    admin = client_as("admin")
    client_as("admin", ["acme"])
    admin.post(f"/people/{admin.user.pk}/disable/")
    for change in ({"role": "viewer"}, {"role": "admin", "tenants": "acme"}):
        assert "only admin" in admin.post(f"/people/{admin.user.pk}/", change).text
    assert admin.get("/people/").status_code == 200


def test_losing_the_last_tenant_does_not_open_the_others(client_as):
    user = client_as("viewer", ["acme"]).user
    get_or_create_tenant("globex")
    Tenant.objects.get(name="acme").delete()
    assert not visible(User.objects.get(pk=user.pk), Tenant.objects.all(), "pk")


def test_a_key_is_shown_once_and_stored_as_a_hash(client_as):
    admin = client_as("admin")
    secret = key_in(admin.post("/keys/", {"name": "<b>bot</b>", "role": "agent", "tenant": "acme"}))
    assert ApiKey.objects.get(sha256=fingerprint(secret)).tenant.name == "acme"
    page = admin.get("/keys/").text
    assert secret not in page + str(list(ApiKey.objects.values())) + str(list(AuditEntry.objects.values()))
    assert "&lt;b&gt;bot" in page


@pytest.mark.parametrize("tenant_name", ["", "globex"])
def test_a_bound_admin_cannot_make_a_wider_key(client_as, tenant_name):
    get_or_create_tenant("globex")
    client_as("admin", ["acme"]).post("/keys/", {"name": "wide", "role": "admin", "tenant": tenant_name})
    assert not ApiKey.objects.exists()


def test_rotation_keeps_the_old_key_until_it_is_revoked(client_as):
    admin = client_as("admin", ["acme"])
    admin.post("/keys/", {"name": "bot", "role": "agent", "tenant": "acme"})
    old = ApiKey.objects.get()
    new = ApiKey.objects.get(sha256=fingerprint(key_in(admin.post(f"/keys/{old.pk}/rotate/"))))
    assert (new.name, new.role, new.tenant) == (old.name, old.role, old.tenant)
    assert ApiKey.objects.filter(revoked_ms=None).count() == 2
    admin.post(f"/keys/{old.pk}/revoke/")
    assert list(ApiKey.objects.filter(revoked_ms=None)) == [new]


def test_a_slip_in_a_tenants_letter_case_makes_no_second_tenant(client_as):
    get_or_create_tenant("acme")
    page = client_as("admin").post("/keys/", {"name": "bot", "role": "agent", "tenant": "Acme"})
    assert "“Acme” would be another tenant than “acme”" in page.text
    with pytest.raises(Refused, match="another tenant"):
        people.add("test", "ops", "viewer", ["ACME "])
    assert not ApiKey.objects.exists() and not User.objects.filter(username="ops").exists()
    assert [tenant.name for tenant in Tenant.objects.all()] == ["acme"]
