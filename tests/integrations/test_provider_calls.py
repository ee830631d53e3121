"""The providers' own clients, guarded, against the mock and a real server."""

import base64
import logging
import pickle
import subprocess
import sys
from decimal import Decimal

import anthropic
import httpx
import httpx2
import openai
import pytest

import brakeline
from brakeline.integrations._tokens import tokens_in_json
from tests.integrations.callers import Anthropic, Chat, anthropic_client, gemini_client, openai_client
from tests.integrations.harness import MODEL, mentions
from tests.integrations.mock_provider import Turn
from tests.support.processes import ROOT, clean_env, free_port

HELLO = [{"role": "user", "content": "Hello"}]
AT_ONCE = {"retry-after-ms": "1"}


def chat(llm, **options):
    return llm.chat.completions.create(**{"model": MODEL, "messages": HELLO, **options})


@pytest.mark.parametrize(
    ("turn", "usd"),
    [(Turn(input=20_000, cached=18_000, output=500), "0.0126"), (Turn(input=1000, output=100, thinking=4000), "0.043")],
    ids=["cached", "thinking"],
)
async def test_true_usage_costs_the_same_in_every_shape_whole_or_streamed(run, provider, caller, turn, usd):
    provider.script(turn)
    async with run.session():
        assert await caller.ask() == await caller.read() == "Hello there."
    assert run.spent() == 2 * Decimal(usd)
    assert [step["basis"] for step in run.steps()] == ["reported", "reported"]


async def test_five_minute_and_one_hour_cache_writes_have_their_own_prices(run, provider):
    provider.script(Turn(input=20_000, written=10_000, written_1h=10_000, output=0))
    claude = Anthropic(provider.url, False)
    brakeline.guard(claude.client)
    async with run.session():
        await claude.ask()
        assert run.spent() == Decimal("0.065")
        await claude.read()
        assert run.spent() == Decimal("0.13")


def test_anthropics_compaction_is_paid_for(run, provider):
    iterations = [
        {"type": "compaction", "input_tokens": 100_000, "output_tokens": 2000},
        {"type": "message", "input_tokens": 1000, "output_tokens": 100},
    ]
    provider.script(Turn(overrides={"usage": {"input_tokens": 1000, "output_tokens": 100, "iterations": iterations}}))
    with run.session():
        brakeline.guard(anthropic_client(provider.url)).beta.messages.create(model=MODEL, messages=HELLO, max_tokens=9)
    assert run.spent() == Decimal("0.223")


async def test_output_is_clamped_to_what_the_budget_can_pay_for(run, provider, caller):
    run.policy(max_cost_usd="0.01")
    async with run.session():
        await caller.ask(limit=8000)
    assert 950 < caller.limit(provider.requests[0]) < 1000


def test_a_clamp_is_shared_among_choices(run, provider):
    run.policy(max_cost_usd="0.01")
    with run.session():
        chat(brakeline.guard(openai_client(provider.url)), n=2, max_completion_tokens=900)
    assert 475 < provider.requests[0]["max_completion_tokens"] < 500


@pytest.mark.parametrize(("cap", "thinks"), [("0.03", True), ("0.005", False)])
def test_a_clamp_keeps_anthropics_thinking_budget_valid(run, provider, cap, thinks):
    run.policy(max_cost_usd=cap)
    thinking = {"type": "enabled", "budget_tokens": 6000}
    with run.session():
        claude = brakeline.guard(anthropic_client(provider.url))
        claude.messages.create(model=MODEL, messages=HELLO, max_tokens=8000, thinking=thinking)
    [sent] = provider.requests
    assert 1024 <= sent["thinking"]["budget_tokens"] < sent["max_tokens"] if thinks else "thinking" not in sent
    assert thinking["budget_tokens"] == 6000


async def test_a_refusal_reaches_the_caller_and_is_not_retried(run, provider, caller, monkeypatch):
    run.order(state="killed")
    checks, begin = [], brakeline.Session._open
    monkeypatch.setattr(brakeline.Session, "_open", lambda *args: checks.append(1) or begin(*args))
    async with run.session():
        with pytest.raises(brakeline.Stopped) as raised:
            await caller.ask()
    assert (len(checks), provider.requests) == (1, [])
    assert pickle.loads(pickle.dumps(raised.value)).state == "killed"


def test_a_bad_key_is_not_disguised_as_a_network_fault(run, provider, tmp_path):
    with brakeline.Client(run.server.url, "wrong", state_dir=tmp_path).session(), pytest.raises(brakeline.BadKey):
        brakeline.guard(anthropic_client(provider.url)).messages.create(model=MODEL, messages=HELLO, max_tokens=9)


async def test_an_operators_note_reaches_the_model_once(run, provider, caller):
    run.order(note="Offer a refund.")
    async with run.session():
        await caller.ask("Where is my parcel?")
        await caller.ask("Thanks")
    assert [mentions(request, "Offer a refund.") for request in provider.requests] == [1, 0]
    assert mentions(provider.requests[0], "Where is my parcel?") == 1


def test_a_note_outlives_an_embedding_and_a_failed_attempt(run, provider):
    run.order(note="Offer a refund.")
    provider.script(Turn(), Turn(status=500, headers=AT_ONCE), Turn())
    llm = brakeline.guard(openai_client(provider.url))
    with run.session():
        llm.embeddings.create(model=MODEL, input="parcel")
        chat(llm)
    assert [mentions(request, "Offer a refund.") for request in provider.requests] == [0, 1, 1]


@pytest.mark.parametrize("api", [Chat, Anthropic])
async def test_each_retry_is_a_step_and_a_refused_one_is_free(run, provider, api, is_async):
    provider.script(Turn(status=500, headers=AT_ONCE), Turn(status=429, headers=AT_ONCE), Turn())
    caller = api(provider.url, is_async)
    brakeline.guard(caller.client)
    async with run.session():
        await caller.ask()
    assert [(step["status"], step["cost_nanos"]) for step in run.steps()] == [(500, 0), (429, 0), (None, 3_000_000)]


def test_geminis_configured_retries_are_steps(run, provider):
    provider.script(Turn(status=503), Turn())
    gemini = gemini_client(provider.url, retry_options={"attempts": 2, "initial_delay": 0.001, "jitter": 0.001})
    with run.session():
        brakeline.guard(gemini).models.generate_content(model=MODEL, contents="Hello")
    assert [step["status"] for step in run.steps()] == [503, None]


def test_a_call_that_never_connected_is_free_and_one_that_timed_out_is_estimated(run, provider):
    provider.script(Turn(ending="stall"))
    with run.session():
        with pytest.raises(openai.APIConnectionError):
            chat(brakeline.guard(openai_client(f"http://127.0.0.1:{free_port()}", max_retries=0)))
        assert run.spent() == 0
        with pytest.raises(openai.APITimeoutError):
            chat(brakeline.guard(openai_client(provider.url, max_retries=0, timeout=openai.Timeout(30, read=0.1))))
    assert run.spent() > 0
    assert run.steps()[1]["basis"] == "estimated"


@pytest.mark.parametrize("usage", [None, "many", {"prompt_tokens": -5, "completion_tokens": 1}])
def test_missing_or_odd_usage_is_estimated_and_the_reply_is_unharmed(run, provider, usage):
    provider.script(Turn(overrides={"usage": usage}))
    with run.session():
        assert chat(brakeline.guard(openai_client(provider.url))).choices[0].message.content == "Hello there."
    [step] = run.steps()
    assert step["basis"] == "estimated"
    assert step["cost_nanos"] > 0


def test_embeddings_hold_and_cost_input_alone(run, provider):
    run.policy(max_cost_usd="0.005")
    with run.session():
        reply = brakeline.guard(openai_client(provider.url)).embeddings.create(model=MODEL, input=["a", "b"])
        assert (reply.data[0].embedding, run.spent()) == ([0.5, 0.25], Decimal("0.002"))
        gemini = brakeline.guard(gemini_client(provider.url))
        gemini.models.embed_content(model=MODEL, contents="word " * 400)
    step = run.steps()[1]
    assert (step["basis"], step["output_tokens"]) == ("estimated", 0)
    assert 500 <= step["input_tokens"] < 550


def test_an_image_is_not_estimated_by_the_size_of_its_base64(run, provider):
    run.policy(max_tokens=5000)
    image = {"url": f"data:image/png;base64,{base64.b64encode(bytes(range(256)) * 8000).decode()}"}
    messages = [{"role": "user", "content": [{"type": "image_url", "image_url": image}]}]
    with run.session():
        chat(brakeline.guard(openai_client(provider.url)), messages=messages, max_tokens=500)
    assert provider.requests[0]["max_tokens"] == 500


def test_a_prompt_too_large_for_the_budget_is_never_sent(run, provider):
    run.policy(max_cost_usd="0.01")
    with run.session(), pytest.raises(brakeline.Stopped, match="this call needs"):
        chat(brakeline.guard(openai_client(provider.url)), messages=[{"role": "user", "content": "退货 " * 8000}])
    assert provider.requests == []


@pytest.mark.parametrize("send_prompts", [False, True])
def test_prompts_and_replies_are_sent_only_when_asked_for(run, provider, send_prompts):
    run.client.send_prompts = send_prompts
    provider.script(Turn("A private reply"), Turn(status=400, error="Bad value: a private question"))
    llm, messages = brakeline.guard(openai_client(provider.url)), [{"role": "user", "content": "a private question"}]
    with run.session():
        chat(llm, messages=messages)
        with pytest.raises(openai.BadRequestError):
            chat(llm, messages=messages)
    first, second = run.steps()
    assert mentions([first, second], "private") == (4 if send_prompts else 0)
    assert first["digest"] == second["digest"] != ""
    assert "mock_error" in second["result"]


def test_the_same_request_with_the_same_reply_is_a_loop(run, provider):
    llm = brakeline.guard(openai_client(provider.url))
    with run.session(), pytest.raises(brakeline.Stopped) as raised:
        for _ in range(40):
            chat(llm)
    assert raised.value.layer == "L1"


@pytest.mark.parametrize("library", [httpx, httpx2])
def test_the_users_http_client_keeps_its_proxy_hooks_headers_and_timeout(run, provider, library):
    seen = []
    hooks = {"request": [lambda r: seen.append(r.extensions["timeout"]["read"])], "response": [library.Response.read]}
    http = library.Client(proxy=provider.url, event_hooks=hooks, headers={"x-team": "support"}, trust_env=False)
    llm = brakeline.guard(openai_client(f"http://127.0.0.1:{free_port()}", http_client=http, timeout=7))
    with run.session():
        chat(llm)
        assert [chunk.choices[0].delta.content for chunk in chat(llm, stream=True)] == ["Hello there.", None]
    assert seen == [7, 7]
    assert [headers["x-team"] for headers in provider.headers] == ["support"] * 2
    assert run.spent() == Decimal("0.006")


def test_guarding_twice_and_copying_count_once_and_other_endpoints_not_at_all(run, provider):
    claude = brakeline.guard(brakeline.guard(anthropic_client(provider.url))).with_options(timeout=5)
    with run.session():
        claude.messages.count_tokens(model=MODEL, messages=HELLO)
        claude.models.list()
        with claude.messages.stream(model=MODEL, messages=HELLO, max_tokens=9) as stream:
            assert stream.get_final_text() == "Hello there."
    assert run.kinds() == ["llm"]


def test_a_model_call_is_not_counted_again_as_http(run, provider):
    import brakeline.http

    http = brakeline.http.guard(httpx2.Client())
    llm = brakeline.guard(openai_client(provider.url, http_client=http))
    with run.session():
        chat(llm)
        list(chat(llm, stream=True))
        llm.models.list()
    assert run.kinds() == ["llm", "llm", "http"]


def test_an_azure_deployment_is_priced_as_the_model_behind_it(run, provider):
    provider.script(Turn(overrides={"model": MODEL}))
    azure = openai.AzureOpenAI(azure_endpoint=provider.url, api_key="test", api_version="2026-01-01")
    with run.session():
        chat(brakeline.guard(azure), model="support-eu")
    assert run.spent() == Decimal("0.003")


def test_a_signed_request_is_sent_unchanged(run, provider):
    run.order(note="Offer a refund.")
    llm = brakeline.guard(openai_client(provider.url, default_headers={"Authorization": "AWS4-HMAC-SHA256 test"}))
    with run.session():
        chat(llm)
    assert provider.requests == [{"model": MODEL, "messages": HELLO}]


def test_a_call_outside_any_session_runs_with_a_warning(provider, caplog):
    with caplog.at_level(logging.WARNING, "brakeline"):
        chat(brakeline.guard(openai_client(provider.url)), model="sessionless")
    assert "sessionless ran unguarded" in caplog.text


@pytest.mark.parametrize("target", [object(), print, anthropic.Anthropic, openai.OpenAIError()])
def test_what_cannot_be_guarded_is_refused(target):
    with pytest.raises(TypeError, match="Brakeline"):
        brakeline.guard(target)


def test_importing_brakeline_imports_no_adapter():
    code = "import brakeline, sys; print([name for name in sys.modules if 'integrations.' in name or name == 'openai'])"
    printed = subprocess.check_output([sys.executable, "-c", code], env=clean_env(PYTHONPATH=ROOT / "sdk"), text=True)
    assert printed.strip() == "[]"


@pytest.mark.parametrize(("content", "tokens"), [(b"word" * 6, 6), (rb"ab\n" * 6, 6), (rb"\u9000" * 8, 6)])
def test_an_escaped_character_is_estimated_by_its_own_size(content, tokens):
    assert tokens_in_json(content) == tokens
