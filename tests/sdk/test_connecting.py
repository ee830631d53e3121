import shutil
import ssl
import subprocess

import pytest

import brakeline
from brakeline import transport
from tests.sdk.calls import call
from tests.sdk.relay import Relay


@pytest.mark.parametrize("on_outage", ["allowance", "open"])
def test_a_bad_key_fails_at_once_and_says_why(embedded_server, connect, relay, tenant, on_outage):
    for key in ("bl_mistyped", embedded_server.admin_key):
        with pytest.raises(brakeline.BadKey, match="BRAKELINE_API_KEY"):
            call(connect(api_key=key, on_outage=on_outage).session(tenant=tenant))
    assert len(relay.checks) == 2


def test_a_bound_key_needs_no_tenant_and_an_unbound_one_says_that_it_does(embedded_server, connect, tenant):
    bound = connect(api_key=embedded_server.key(tenant=tenant))
    assert not call(bound.session()).unchecked
    with pytest.raises(brakeline.BadKey, match="another tenant"):
        call(bound.session(tenant="other"))
    with pytest.raises(brakeline.Rejected, match="must name one"):
        call(connect().session())


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"api_key": ""}, "No key"),
        ({"api_key": "bl_two\nlines"}, "Copy it again"),
        ({"url": "localhost:8000"}, "must look like"),
        ({"url": "http://127.0.0.1:port"}, "must look like"),
        ({"url": "http://me:secret@127.0.0.1"}, "no login"),
    ],
)
def test_unusable_settings_are_named(options, words):
    with pytest.raises(brakeline.ConfigurationError, match=words):
        brakeline.Client(**{"api_key": "bl_key"} | options)


def test_an_address_that_is_no_console_is_a_mistake_and_no_outage(session, relay):
    relay.mode = 404, b"<h1>Not found</h1>"
    with pytest.raises(brakeline.ConfigurationError, match="BRAKELINE_URL"):
        call(session)


def test_a_gateway_may_chunk_answers_and_limit_requests(session, relay, figures):
    relay.chunked, relay.max_bytes = True, 10_000
    for number in range(30):
        session.report("tool", "read", result=f"{number} " + "word " * 700)
    assert session.flush() and figures()["steps"] == 30


def test_a_proxy_gets_the_whole_address_and_its_login(connect, relay, tenant, monkeypatch):
    proxy = relay.url.replace("://", "://me:p%40ss@")
    monkeypatch.setenv("http_proxy", proxy)
    monkeypatch.setenv("no_proxy", "inside.example")
    assert transport.proxy_for("http://inside.example") is transport.proxy_for(relay.url) is None
    assert not call(connect(url="http://console.example:8000").session(tenant=tenant)).unchecked
    target, headers = relay.heads[0]
    assert (target, headers["Proxy-Authorization"]) == (
        "http://console.example:8000/api/v1/steps",
        "Basic bWU6cEBzcw==",
    )


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_a_certificate_must_be_trusted(embedded_server, connect, tenant, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=console -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    secure = Relay(embedded_server)
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    options = {"url": secure.url.replace("http", "https"), "on_outage": "closed"}
    with secure:
        with pytest.raises(brakeline.Stopped, match="CERTIFICATE_VERIFY_FAILED"):
            call(connect(**options).session(tenant=tenant))
        monkeypatch.setenv("BRAKELINE_CA_BUNDLE", str(tmp_path / "cert"))
        with connect(**options).session(tenant=tenant) as session:
            assert not call(session).unchecked
