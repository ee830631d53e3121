from threading import Thread

import httpx
import pytest
from django.test import Client
from joserfc.jwk import RSAKey

from console.accounts import people
from console.accounts.models import User
from tests.platform.provider import CLIENT_ID, CLIENT_SECRET, Provider

ADDRESS = "ops@example.com"


@pytest.fixture
def provider(settings, db):
    people.add("tests", ADDRESS, "operator")
    with Provider() as provider:
        Thread(target=provider.serve_forever, args=[0.01]).start()
        provider.claims = {"sub": "1001", "email": "Ops@Example.com", "email_verified": True}
        settings.SINGLE_SIGN_ON = {
            "issuer": provider.issuer,
            "client_id": CLIENT_ID,
            "client_secret": CLIENT_SECRET,
            "name_claim": "email",
        }
        yield provider
        provider.shutdown()


def callback_url(client, page="/password/"):
    return httpx.get(client.get("/sign-in/sso/", {"next": page}).url, trust_env=False).headers["Location"]


def sign_in():
    client = Client()
    return client.get(callback_url(client), follow=True)


def who(response):
    return response.wsgi_request.user.get_username()


def test_an_invited_person_signs_in_and_lands_on_the_page_they_wanted(provider, client):
    assert "single sign-on" in client.get("/sign-in/").text
    response = sign_in()
    assert (who(response), response.wsgi_request.path) == (ADDRESS, "/password/")


def test_the_page_afterwards_is_always_ours(provider, client):
    assert client.get(callback_url(client, "https://elsewhere.example/")).url == "/"


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"email": "stranger@example.com"}, "has not been invited"),
        ({"email_verified": False}, "has not verified"),
        ({"aud": "another-client"}, "Single sign-on failed"),
        ({"iss": "https://elsewhere.example"}, "Single sign-on failed"),
        ({"nonce": "replayed"}, "Single sign-on failed"),
        ({"exp": 1}, "Single sign-on failed"),
    ],
)
def test_a_token_that_does_not_prove_an_invited_person_is_refused(provider, claims, reason):
    provider.claims |= claims
    response = sign_in()
    assert not who(response)
    assert reason in response.text


def test_a_token_signed_with_another_key_is_refused(provider):
    provider.signing_key = RSAKey.generate_key(2048)
    assert not who(sign_in())


def test_a_callback_works_only_in_the_browser_that_began_it(provider, client):
    assert not who(Client().get(callback_url(client), follow=True))


def test_an_account_follows_its_subject_and_not_its_address(provider):
    sign_in()
    provider.claims["sub"] = "2002"
    assert "another account" in sign_in().text
    provider.claims |= {"sub": "1001", "email": "renamed@example.com"}
    assert who(sign_in()) == ADDRESS


def test_an_admin_unties_a_person_whose_account_at_the_provider_is_new(provider, client_as):
    sign_in()
    provider.claims["sub"] = "2002"
    admin, page = client_as("admin"), f"/people/{User.objects.get(username=ADDRESS).pk}/"
    assert "Untie" in admin.get(page).text
    admin.post(f"{page}untie/")
    assert who(sign_in()) == ADDRESS


def test_a_disabled_person_stays_out(provider):
    people.set_active("tests", User.objects.get(), False)
    assert "is disabled" in sign_in().text


def test_an_address_given_only_at_the_userinfo_endpoint_is_used(provider):
    provider.userinfo, provider.claims = provider.claims, {"sub": "1001"}
    assert who(sign_in()) == ADDRESS


@pytest.mark.parametrize(
    ("in_token", "at_userinfo", "admitted"),
    [
        ({"xms_edov": True}, {}, True),
        ({"xms_edov": False}, {}, False),
        ({"xms_edov": True, "email_verified": False}, {}, False),
        ({}, {"email": ADDRESS, "email_verified": True}, True),
        ({}, {"email": "other@example.com", "email_verified": True}, False),
        ({}, {"email": ADDRESS}, False),
    ],
)
def test_an_address_may_be_verified_in_other_ways(provider, in_token, at_userinfo, admitted):
    provider.claims, provider.userinfo = {"sub": "1001", "email": ADDRESS, **in_token}, {"sub": "1001", **at_userinfo}
    assert bool(who(sign_in())) == admitted


def test_a_refusal_says_what_to_set_and_keeps_the_page_that_was_wanted(provider):
    provider.claims = provider.userinfo = {"sub": "1001", "email": ADDRESS}
    response = sign_in()
    assert "xms_edov" in response.context["refusal"]
    assert response.context["next"] == "/password/"


def test_a_provider_that_is_down_leaves_the_password_form(provider, client):
    provider.shutdown()
    provider.server_close()
    assert "Single sign-on failed" in client.get("/sign-in/sso/", follow=True).text
