from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from console.accounts import links, people, throttle
from console.accounts.models import SignInAttempt, SignInLink, User
from tests.support.server import PASSWORD

pytestmark = pytest.mark.django_db


def signed_in(client):
    return client.get("/password/").status_code == 200


def attempt(name, password, address="127.0.0.1"):
    return Client().post("/sign-in/", {"username": name, "password": password}, REMOTE_ADDR=address)


def test_the_first_link_makes_an_admin_once(client):
    link = links.first_admin_link()
    assert client.get(link).status_code == 200
    assert not signed_in(client)
    client.post(link, {"username": "root", "password": PASSWORD})
    assert signed_in(client)
    assert User.objects.get().role == "admin"
    assert Client().post(link, {"username": "second", "password": PASSWORD}).status_code == 410
    assert links.first_admin_link() is None


def test_links_left_in_old_logs_die_once_there_is_an_admin(client):
    link = links.first_admin_link()
    people.add("tests", "root", "admin")
    assert client.get(link).status_code == 410


def test_a_weak_password_does_not_use_the_link_up(client):
    link = links.first_admin_link()
    assert "too common" in client.post(link, {"username": "root", "password": "password"}).text
    assert client.post(link, {"username": "root", "password": PASSWORD}).status_code == 302


def test_an_invitation_cannot_change_the_name_or_the_role(client):
    link = links.issue("tests", people.add("tests", "guest", "viewer"))
    client.post(link, {"username": "root", "role": "admin", "password": PASSWORD})
    assert list(User.objects.values_list("username", "role")) == [("guest", "viewer")]
    assert attempt("guest", PASSWORD).status_code == 302


def test_a_link_ends_when_it_expires_is_replaced_or_its_person_is_disabled(client):
    user = people.add("tests", "guest", "viewer")
    replaced, expired = links.issue("tests", user), links.issue("tests", user)
    assert client.get(replaced).status_code == 410
    SignInLink.objects.update(expires_at=timezone.now())
    assert client.get(expired).status_code == 410
    last = links.issue("tests", user)
    people.set_active("tests", user, False)
    assert client.get(last).status_code == 410


@pytest.mark.parametrize("typed", ["Éa@example.com", "éA@EXAMPLE.com", " éa@example.com "])
def test_a_name_is_found_in_any_letter_case(typed):
    people.add("tests", "Éa@example.com", "viewer", password=PASSWORD)
    assert attempt(typed, PASSWORD).status_code == 302


def test_guessing_is_throttled_without_locking_the_owner_out_elsewhere():
    people.add("tests", "root", "admin", password=PASSWORD)
    assert [attempt("root", "wrong").status_code for _ in range(6)] == [200] * 5 + [429]
    assert attempt("ROOT", PASSWORD).headers["Retry-After"] == "300"
    assert attempt("root", PASSWORD, "127.0.0.2").status_code == 302
    SignInAttempt.objects.update(at=timezone.now() - throttle.WINDOW - timedelta(seconds=1))
    assert attempt("root", PASSWORD).status_code == 302


@pytest.mark.parametrize("spread", [lambda n: (f"name{n}", "127.0.0.1"), lambda n: ("root", f"127.0.1.{n}")])
def test_spreading_guesses_over_names_or_addresses_is_throttled_too(spread):
    statuses = [attempt(name, "wrong", address).status_code for name, address in map(spread, range(51))]
    assert statuses == [200] * 50 + [429]


def test_sign_in_leads_only_to_our_own_pages(client):
    people.add("tests", "root", "admin", password=PASSWORD)
    response = client.post("/sign-in/", {"username": "root", "password": PASSWORD, "next": "//elsewhere.example/"})
    assert response.url == "/"


def test_a_fragment_requested_after_sign_out_sends_the_whole_page_to_sign_in(client):
    response = client.get("/keys/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/people/?a=1"})
    assert response.headers["HX-Redirect"] == "/sign-in/?next=/people/%3Fa%3D1"


def test_changing_the_password_signs_other_browsers_out():
    user = people.add("tests", "root", "admin", password=PASSWORD)
    here, there = Client(), Client()
    here.force_login(user)
    there.force_login(user)
    here.post("/password/", {"old_password": PASSWORD, "new_password1": "x9!kq-77z", "new_password2": "x9!kq-77z"})
    assert (signed_in(here), signed_in(there)) == (True, False)
