import json
import re
import socket

import pytest

from console.body_limit import MAX_BODY_MIB
from tests.support.processes import listening, wait_for
from tests.support.server import PASSWORD, form_post
from tests.support.services import Postgres, Redis


def test_probes_answer_whatever_the_host_name(server):
    for path in ("/healthz", "/livez"):
        assert server.http.get(path, headers={"Host": "10.1.2.3:8000"}).text == "ok\n"


def test_a_step_is_allowed_and_counted(server, tenant):
    reply = server.step(tenant, "chat", url=server.second_url, check={"id": "s1", "kind": "tool", "name": "search"})
    assert reply["verdict"] == "allow"
    assert server.session(tenant, "chat")["steps"] == 1


def test_pages_forbid_inline_code_and_their_files_are_served(embedded_server):
    page = embedded_server.http.get("/sign-in/")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")
    files = re.findall(r'"(/static/[^"]+)"', page.text)
    assert any("htmx" in path for path in files)
    assert {embedded_server.http.get(path).status_code for path in files} == {200}


def test_an_unknown_host_name_is_refused_with_the_fix(embedded_server):
    response = embedded_server.http.get("/sign-in/", headers={"Host": "rebound.example"})
    assert response.status_code == 400
    assert "BRAKELINE_PUBLIC_URL" in response.text


def test_a_huge_upload_is_refused_before_it_is_read(embedded_server):
    with socket.create_connection(("127.0.0.1", embedded_server.web.port), 30) as connection:
        connection.sendall(b"POST /sign-in/ HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9000000000\r\n\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_huge_upload_of_unstated_length_is_cut_off(embedded_server):
    chunks = (bytes(2**20) for _ in range(MAX_BODY_MIB + 1))
    assert embedded_server.http.post("/sign-in/", content=chunks).status_code == 413


def test_a_revoked_key_is_refused_by_every_process_at_once(server, tenant):
    key, urls = server.key("agent", tenant), (server.url, server.second_url)
    assert [server.post_steps({"session": "s"}, key, url).status_code for url in urls] == [200, 200]
    admin = server.sign_in(server.user("admin", [tenant]))
    form_post(admin, re.search(r"/keys/\d+/revoke/", admin.get("/keys/").text)[0])
    assert [server.post_steps({"session": "s"}, key, url).status_code for url in urls] == [401, 401]


def test_shutdown_answers_a_request_that_has_begun(own_server):
    body = json.dumps({"tenant": "t", "session": "s", "record": [{"id": "1", "kind": "tool", "name": "x"}]})
    head = f"Authorization: Bearer {own_server.agent_key}\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
    with socket.create_connection(("127.0.0.1", own_server.web.port), 30) as connection:
        connection.sendall(f"POST /api/v1/steps HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        own_server.web.popen.terminate()
        wait_for(lambda: not listening(own_server.web.port))
        connection.sendall(body.encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 200")
    own_server.web.popen.wait(60)
    assert own_server.start().session("t", "s")["steps"] == 1
    assert "Traceback" not in own_server.log


def test_behind_a_tls_proxy_cookies_are_secure_and_logs_are_json(new_server):
    server = new_server(BRAKELINE_PUBLIC_URL="https://brakeline.example.com", BRAKELINE_LOG_FORMAT="json")
    assert server.http.get("/sign-in/").headers["Location"] == "https://brakeline.example.com/sign-in/"
    proxied = {"Host": "brakeline.example.com", "X-Forwarded-Proto": "https", "Origin": "https://brakeline.example.com"}
    token = server.http.get("/sign-in/", headers=proxied).cookies["brakeline_csrf"]
    form = {"username": server.user(), "password": PASSWORD, "csrfmiddlewaretoken": token}
    response = server.http.post("/sign-in/", data=form, headers=proxied | {"Cookie": f"brakeline_csrf={token}"})
    cookie = next(each for each in response.headers.get_list("Set-Cookie") if each.startswith("brakeline_session"))
    assert {"Secure", "HttpOnly", "SameSite=Lax"} <= set(cookie.split("; "))
    assert "max-age" in response.headers["Strict-Transport-Security"]
    assert server.manage("PUT", "tenants", "acme")["tenant"] == "acme"
    assert "https://brakeline.example.com/welcome/" in server.log
    assert {json.loads(line)["level"] for line in server.log.splitlines()} == {"info"}


@pytest.mark.usefixtures("postgres", "redis")
def test_readiness_follows_the_database_and_not_redis(new_server):
    with Postgres() as postgres, Redis() as redis:
        server = new_server("postgres", database_url=postgres.new_database(), redis_url=redis.new_database())
        admin = server.sign_in(server.user())
        redis.stop()
        assert server.http.get("/healthz").status_code == 200
        postgres.stop()
        assert [server.http.get(path).status_code for path in ("/healthz", "/livez")] == [503, 200]
        postgres.start()
        redis.start()
        wait_for(lambda: server.http.get("/healthz").status_code == 200)
        wait_for(lambda: admin.get("/keys/").status_code == 200)
        server.step("t", "s", record=[{"id": "1", "kind": "llm", "name": "gpt-4o", "cost_usd": "6"}])
        wait_for(lambda: server.session("t", "s")["state"] == "stopped", 60)
        server.kill()
