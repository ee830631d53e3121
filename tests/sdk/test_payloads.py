import json
from dataclasses import dataclass, field

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brakeline
from brakeline.scrub import MAX_CHARS, clean, digest
from tests.sdk.calls import call, records_in, requests_in

FAKE_KEY = "sk-proj-" + "Fake0Key1" * 4
PASSWORD = "plain-hunter2"

EVERY_ROW = """
from django.apps import apps
for model in apps.get_models():
    print(*model._base_manager.values_list())
"""


class BadRepr:
    def __repr__(self):
        raise RuntimeError


def cyclic():
    value = {"name": "loop"}
    value["self"] = value["again"] = value
    return value


def nested(wrap):
    value = "core"
    for _ in range(3000):
        value = wrap(value)
    return value


@pytest.mark.parametrize(
    "make",
    [
        cyclic,
        lambda: "x" * 50_000_000,
        BadRepr,
        lambda: [BadRepr(), float("nan"), 10**5000, b"\xff\0", "\ud83d", {(1, 2): {3}}],
        lambda: nested(lambda value: [value]),
        lambda: nested(lambda value: [value, value]),
        lambda: ["x" * 1_000_000] * 100_000,
        lambda: dict.fromkeys(range(100_000)),
    ],
)
def test_an_awkward_value_is_untouched_and_what_is_sent_is_bounded(session, relay, figures, make):
    value = make()
    untouched = brakeline.tool(lambda given: given)(value) is value
    assert untouched and session.flush() and figures()["steps"] == 1
    assert records_in(relay) and max(map(len, relay.bodies)) < 3 * MAX_CHARS


def test_a_generator_is_not_consumed(session):
    assert list(brakeline.tool(lambda: iter([1, 2]))()) == [1, 2]


def test_one_record_of_a_hundred_holds_a_null_character(session, figures):
    for number in range(100):
        odd = "\0" if number == 50 else ""
        session.report("tool", f"read{odd}", args={f"key{odd}": f"value{odd}"}, result=f"{number}{odd}")
    assert session.flush() and figures()["steps"] == 100


@pytest.mark.parametrize("send_prompts", [False, True])
def test_prompts_are_sent_only_when_asked_for(connect, relay, tenant, send_prompts):
    session = connect(send_prompts=send_prompts).session(tenant=tenant)
    with session, session.step("llm", "gpt-4o", args={"messages": ["my diagnosis"]}) as step:
        step.record("your prognosis")
    sent = b"".join(relay.bodies)
    assert (b"diagnosis" in sent, b"prognosis" in sent) == (send_prompts, send_prompts)
    assert send_prompts or requests_in(relay)[0]["check"]["digest"]


def test_a_fake_key_is_in_no_request_file_row_page_export_or_log(
    embedded_server, connect, relay, tenant, tmp_path, caplog
):
    server, url = embedded_server, f"https://api.example/v1?page=2&api_key={PASSWORD}"
    args = {"headers": {"Authorization": f"Bearer {FAKE_KEY}"}, "login": [{"password": PASSWORD}], "url": url}
    session = connect().session("chat", tenant=tenant, labels={"token": PASSWORD, "note": FAKE_KEY})
    for relay.mode in ("up", "down"):
        with pytest.raises(OSError), session.step("http", "api.example", args=args, path=f"/v1/{FAKE_KEY}"):
            raise OSError(f"Incorrect API key provided: {FAKE_KEY} for {url}")
    assert not session.flush()
    spooled = b"".join(path.read_bytes() for path in tmp_path.iterdir()).decode(errors="replace")
    relay.mode = "up"
    call(session)
    # Another client, which redacts nothing itself.
    server.step(tenant, "chat", record=[{"id": "raw", "kind": "tool", "name": "get", "args": args, "result": FAKE_KEY}])

    pk = server.python(f"from agents.models import Session; print(Session.objects.get(tenant__name={tenant!r}).pk)")
    browser = server.sign_in(server.user())
    paths = ["", "export/", *(f"steps/{seq}/" for seq in range(1, 5))]
    pages = {path: browser.get(f"/sessions/{pk}/{path}").raise_for_status().text for path in paths}
    browser.close()
    shown = {"requests": repr(relay.bodies), "spool": spooled, "rows": server.python(EVERY_ROW)}
    for place, text in (shown | pages | {"logs": server.log + caplog.text}).items():
        assert FAKE_KEY not in text and PASSWORD not in text, place
    assert all("[redacted:" in text for text in (*shown.values(), pages["export/"], pages["steps/1/"]))


@pytest.mark.parametrize(
    "value",
    [
        f"postgres://app:{PASSWORD}@db/app",
        f"DB_PASSWORD={PASSWORD}",
        f"curl -H 'X-Api-Key: {PASSWORD}'",
        json.dumps(json.dumps({"client_secret": PASSWORD})),
        [("Cookie", PASSWORD)],
        {"name": "ACCESS_TOKEN", "value": PASSWORD},
        f"-----BEGIN PRIVATE KEY-----\n{PASSWORD}\n-----END PRIVATE KEY-----",
    ],
)
def test_secrets_are_found_by_name_and_by_shape(value):
    assert PASSWORD not in repr(clean(value))


def test_no_part_of_a_key_survives_a_cut():
    for at in (*range(2500, 3400, 7), *range(8000, 9000, 7)):
        assert "Fake0" not in clean(f"{'a ' * 5000}"[:at] + f" {FAKE_KEY} " + "b" * (10_000 - at))[0]


def test_what_is_no_secret_stays_and_different_secrets_differ():
    @dataclass
    class Customer:
        name: str
        card: str = field(repr=False)

    ordinary = {"next_page_token": "abc123", "max_tokens": 5, "key": "title", "text": "The task-list is a secret."}
    assert clean(ordinary) == (ordinary, None)
    assert clean(Customer("Ada", "4111")) == ({"name": "Ada"}, None)
    assert clean({"password": "first one"}) != clean({"password": "second one"})


def test_a_digest_covers_what_was_cut_and_ignores_the_order_of_keys():
    first, second = (clean(["a" * 9000 + middle + "a" * 9000]) for middle in "12")
    assert first[0] == second[0] and first[1] != second[1]
    assert digest({"a": 1, "b": [2]}) == digest({"b": [2], "a": 1}) != digest({"a": 1, "b": [3]})


TEXTS = st.builds(
    lambda parts, times: "".join(parts) * times,
    st.lists(st.sampled_from(["token=", FAKE_KEY, '"', "\\", " ", "\n", "\0", "退", "word"]) | st.text(), max_size=8),
    st.sampled_from([1, 40, 900]),
)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.recursive(TEXTS | st.integers(), lambda v: st.lists(v) | st.dictionaries(TEXTS, v), max_leaves=12))
def test_cleaning_is_bounded_and_the_server_finds_nothing_more_to_do(value):
    cleaned, _ = clean(value)
    assert len(json.dumps(cleaned, ensure_ascii=False, separators=",:")) <= MAX_CHARS
    assert clean(cleaned) == (cleaned, None)
