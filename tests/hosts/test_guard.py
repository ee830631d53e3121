"""The guard on each real library, against a real API and a real console."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import httpx
import httpx2
import openai
import pytest
import requests
from urllib3 import Retry

import brakeline
from brakeline.http import SESSION_HEADER, Retries, for_model, guard, retry_after_s
from brakeline.wire import HostUse
from tests.hosts.api import Api, page
from tests.integrations.mock_provider import MockProvider
from tests.support.processes import free_port


def test_a_request_is_counted_and_names_its_session(run, api, web):
    with run.session("聊天 81\r\n"):
        assert web.get(f"{api.url}/stats?page=3").text == page(3)
    assert api.seen[0].headers[SESSION_HEADER] == "%E8%81%8A%E5%A4%A9%2081%0D%0A"
    usage = run.usage()
    assert (usage["requests_today"], usage["statuses"]) == (1, {"200": 1})


def test_server_errors_are_retried_and_every_attempt_counts(run, api, web):
    api.script = [500, 502, 503, 200, 504, 200]
    assert [web.request("PUT", f"{api.url}/{name}", b"body").status_code for name in "ab"] == [200, 200]
    assert [each.body for each in api.seen] == [b"body"] * 6
    assert run.usage()["requests_today"] == 6


def test_a_429_is_retried_when_the_api_says(run, api, web):
    api.script = [(429, {"Retry-After": "1"})]
    assert web.get(api.url).status_code == 200
    assert api.gaps_s()[0] >= 1


def test_other_refusals_go_back_in_words(run, api, web):
    api.script = [404]
    words = for_model(web.get(f"{api.url}/nothing"))
    assert len(api.seen) == 1
    assert words.startswith('{"error": "Refused with 404"}') and "do not guess" in words


def test_a_request_that_may_have_taken_effect_is_not_sent_again(run, api, web):
    api.script = [503, 503, 503]
    assert "check before sending it again" in for_model(web.request("POST", f"{api.url}/orders", b"1"))
    assert web.request("PUT", f"{api.url}/file", web.read_once(b"2")).status_code == 503
    assert web.request("POST", f"{api.url}/orders", b"3", headers={"Idempotency-Key": "k"}).status_code == 200
    assert [each.body for each in api.seen] == [b"1", b"2", b"3", b"3"]


def test_each_hop_of_a_redirect_counts_for_its_own_host(run, api, web):
    with Api() as other:
        api.script = [(302, {"Location": f"{other.url}/moved"})]
        assert web.get(api.url).status_code == 200
    assert (run.usage()["statuses"], run.usage(other.host)["statuses"]) == ({"302": 1}, {"200": 1})


def test_a_stream_is_left_for_its_reader(run, api, web):
    assert web.stream(f"{api.url}/?page=1") == (True, page(1).encode())
    assert run.usage()["statuses"] == {"200": 1}


def test_a_refused_request_never_leaves(run, api, web):
    run.limit(per_day=1)
    web.get(api.url)
    with pytest.raises(brakeline.Stopped, match="1 request a day"):
        web.get(f"{api.url}/more")
    assert (len(api.seen), run.usage()["refused_today"]) == (1, 1)


def test_changing_headers_makes_no_request_new(run, api, web):
    with pytest.raises(brakeline.Skipped, match="same"):
        for number in range(7):
            web.get(f"{api.url}/?page=1", headers={"User-Agent": f"agent/{number}", "X-Try": str(number)})


def test_no_connection_raises_the_librarys_own_error_and_opens_the_circuit(run, web):
    host = f"127.0.0.1:{free_port()}"
    for number in range(5):
        with run.session(), pytest.raises((httpx.ConnectError, httpx2.ConnectError, requests.ConnectionError)):
            web.get(f"http://{host}/{number}")
    usage = run.usage(host)
    assert (usage["circuit"], usage["statuses"]) == ("open", {"No answer": 5})


def test_retries_end_and_say_so(run, api):
    api.script = [503] * 9
    with guard(requests.Session(), retries=Retries(backoff_s=0.1)) as client:
        client.mount("http://", requests.adapters.HTTPAdapter(max_retries=Retry(5, status_forcelist=[503])))
        assert "answered 503 (tried 4 times)" in for_model(client.get(api.url))
    assert len(api.seen) == 4


def test_a_429_is_not_retried_near_the_quota(run, api, web):
    run.limit(per_day=5)
    api.script = [200, 200, 200, (429, {"Retry-After": "1"})]
    responses = [web.get(f"{api.url}/?page={number}") for number in range(4)]
    assert len(api.seen) == 4 and "Answer with what you have" in for_model(responses[-1])


def test_one_agents_429_slows_the_others(site, api, http):
    api.script = [(429, {"Retry-After": "2"})]
    for _ in range(2):
        with site.session():
            http.get(api.url)
    assert api.gaps_s()[0] >= 2


def test_a_circuit_opens_lets_one_probe_through_and_closes(site, api, http):
    def call(_=None):
        with site.session():
            return http.get(api.url).status_code

    site.limit(circuit_cool_down_s=2)
    api.script = [503] * 6
    assert [call() for _ in range(5)] == [503] * 5
    assert site.usage()["circuit"] != "closed"
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(call, range(3))) == [200, 200, 503]
    assert min(api.gaps_s()[4:6]) >= 1.9
    assert site.usage()["circuit"] == "closed"


def test_a_tool_that_cannot_connect_gets_a_circuit(run):
    @brakeline.tool
    def lookup(order):
        raise ConnectionRefusedError

    for number in range(5):
        with run.session(), pytest.raises(ConnectionRefusedError):
            lookup(number)
    reply = run.server.step(run.tenant, "next", check={"id": "a", "kind": "tool", "name": "lookup"})
    assert (reply["verdict"], reply["rule"]) == ("wait", "circuit_open")


def test_inside_a_tool_the_words_reach_the_model_with_its_result(run, api, http):
    @brakeline.tool
    def fetch():
        return http.get(api.url).json()

    api.script = [403]
    assert "Access is refused" in fetch()["brakeline_hint"]


def test_a_guarded_model_call_is_not_counted_again(run):
    with MockProvider() as provider:
        client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="test", http_client=guard(httpx2.Client()))
        brakeline.guard(client).chat.completions.create(model="gpt-4o", messages=[])
    assert run.usage(provider.url.removeprefix("http://"))["requests_today"] == 0
    assert run.server.session(run.tenant, "run")["steps"] == 1


def test_a_secret_in_a_request_reaches_only_the_api(run, api, http):
    secret = "hunter2-hunter2"
    url = f"http://me:{secret}@{api.host}/find?api_key={secret}"
    http.request("POST", url, json.dumps({"password": secret}).encode(), headers={"X-Api-Key": secret})
    run.client.flush()
    assert secret in api.seen[0].target
    assert not [path for path in run.server.data_dir.glob("*.sqlite3*") if secret.encode() in path.read_bytes()]


def test_outside_a_session_a_request_goes_unguarded(api, web):
    assert web.get(api.url).status_code == 200
    assert SESSION_HEADER not in api.seen[0].headers


def test_only_clients_can_be_guarded():
    with pytest.raises(TypeError, match="Expected an httpx"):
        guard(requests)


def test_the_pauses_between_attempts():
    retries = Retries()
    assert [retries.pause_s(retried, 429, None, None) for retried in range(4)] == [5, 15, 45, None]
    assert [retries.pause_s(0, 429, asked_s, None) for asked_s in (7, 121)] == [7, None]
    for retried, longest_s in enumerate((0.5, 1, 2)):
        pauses_s = {retries.pause_s(retried, 503, None, None) for _ in range(20)}
        assert len(pauses_s) > 10 and longest_s / 2 <= min(pauses_s) <= max(pauses_s) <= longest_s
    assert [retries.pause_s(0, status, None, None) for status in (200, 400, 401, 408, 501)] == [None] * 5
    assert retries.pause_s(0, 503, None, HostUse(used_percent=0, failures_left=1)) is None


def test_retry_after_in_each_form():
    assert 50 < retry_after_s(format_datetime(datetime.now(UTC) + timedelta(minutes=1), usegmt=True)) <= 60
    assert [retry_after_s(text) for text in ("3", "0.5", "Sun, 06 Nov 1994 08:49:37 GMT")] == [3, 0.5, 0]
    assert [retry_after_s(text) for text in (None, "", "soon", "-1", "nan")] == [None] * 5
