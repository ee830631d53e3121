"""What a span becomes."""

import json

import pytest

from tests.otlp.spans import CHAT_USD, chat, span, tool
from tests.support.processes import wait_for

SECRET = "sk-proj-a1B2c3D4e5F6g7H8i9J0k1L2"
TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")


def test_a_model_call_is_costed_in_an_observed_session(either):
    call = chat()
    either.send(call, resource={"service.name": "helpdesk", "service.version": "1.4"})
    session, (step,) = either.session(), either.rows()
    assert (session["observed"], session["agent"], session["labels"]) == (True, "helpdesk", {"version": "1.4"})
    assert (session["steps"], session["tokens"], session["spent_usd"]) == (1, 1100, CHAT_USD)
    assert (step["name"], step["provider"], step["duration_ms"]) == ("gpt-4o", "openai", 250)
    assert step["trace_id"] == call["traceId"]
    assert abs(step["started_ms"] - int(call["startTimeUnixNano"]) // 10**6) <= 1


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.operation.name": "generate_content",
            "gen_ai.response.model": "gpt-4o",
            "gen_ai.usage.input_tokens": 1000,
            "gen_ai.usage.output_tokens": 100,
            "gen_ai.usage.cache_read.input_tokens": 700,
            "gen_ai.usage.cache_write.input_tokens": 200,
            "gen_ai.usage.reasoning.output_tokens": 40,
        },
        {
            "gen_ai.system": "openai",
            "gen_ai.request.model": "gpt-4o",
            "gen_ai.usage.prompt_tokens": "100",
            "gen_ai.usage.completion_tokens": 100.0,
            "gen_ai.usage.cache_read_input_tokens": 700,
            "gen_ai.usage.cache_creation.input_tokens": 200,
            "gen_ai.usage.details.reasoning_tokens": 40,
        },
        {
            "openinference.span.kind": "LLM",
            "llm.model_name": "gpt-4o",
            "llm.token_count.prompt": 1000,
            "llm.token_count.completion": 100,
            "llm.token_count.prompt_details.cache_read": 700,
            "llm.token_count.prompt_details.cache_write": 200,
            "llm.token_count.completion_details.reasoning": 40,
        },
    ],
    ids=["current", "older names, with the cache counted apart", "openinference"],
)
def test_each_convention_gives_the_same_step(either, attributes):
    either.send(span(attributes | {"session.id": "chat"}))
    (step,) = either.rows()
    assert (step["session"], step["name"], step["basis"]) == ("chat", "gpt-4o", "reported")
    assert [step[name] for name in TOKENS] == [1000, 700, 200, 100, 40]


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("gcp.gemini", "gemini-2.5-pro"),
        ("gcp.vertex_ai", "gemini-2.5-pro"),
        ("azure.ai.openai", "gpt-4o"),
        ("aws.bedrock", "amazon.nova-pro-v1:0"),
        ("mistral_ai", "mistral-large-latest"),
        ("x_ai", "grok-3"),
        ("openai.chat", "gpt-4o"),
    ],
)
def test_the_conventions_names_for_providers_find_a_price(either, provider, model):
    either.send(chat(more={"gen_ai.provider.name": provider, "gen_ai.request.model": model}))
    assert either.rows()[0]["basis"] == "reported"


def test_other_spans_are_no_steps_even_with_usage(either):
    agent = chat(more={"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "planner"})
    chain = span({"openinference.span.kind": "CHAIN", "llm.token_count.prompt": 5000}, parent=agent)
    either.send(chat(None, parent=chain), span({"db.system": "sqlite"}, parent=agent), chain, agent)
    assert either.totals() == (1, CHAT_USD)
    assert either.session()["agent"] == "planner"


@pytest.mark.parametrize("args", ['{"query": "退款", "top": [1]}', {"query": "退款", "top": [1]}])
def test_a_tool_call_keeps_its_content_whether_text_or_structure(either, args):
    either.send(tool(args=args, result='{"results": []}'))
    (step,) = either.rows()
    assert (json.loads(step["args"]), step["empty"]) == ({"query": "退款", "top": [1]}, True)


def test_secrets_are_redacted_and_prompts_are_not_kept(either):
    private = {"gen_ai.input.messages": "my private question", "gen_ai.output.messages": "my private answer"}
    either.send(
        tool(args='{"auth": {"password": "hunter2hunter2"}}', result=f"https://api.example/?key={SECRET}"),
        tool(SECRET, error=f"Bad header Authorization: Bearer {SECRET}"),
        chat(more=private | {"gen_ai.provider.name": SECRET}),
        resource={"service.version": SECRET},
    )
    kept = str([either.rows(), either.session()])
    assert "redacted" in kept
    assert not [text for text in (SECRET, "hunter2", "private") if text in kept]


def test_awkward_text_is_booked(either):
    either.send(tool("a\0b" * 200, args="x\0y", session="s" * 500))
    (step,) = either.rows()
    assert step["name"].startswith("a\ufffdb") and len(step["session"]) <= 200


@pytest.mark.parametrize(
    ("more", "error"),
    [
        ({"http.response.status_code": 429}, ""),
        ({"error.type": "429"}, ""),
        ({}, "RateLimitError: Error code: 429 - slow down"),
        ({}, "429 Rate limit reached"),
    ],
)
def test_a_call_that_the_provider_refused_costs_nothing(either, more, error):
    either.send(chat(more=more, tokens=(), error=error))
    (step,) = either.rows()
    assert (step["error"], step["status"], step["cost_nanos"]) == (True, 429, 0)


def test_a_timeout_is_booked_as_an_estimate(either):
    either.send(chat(tokens=(), error="Timed out after 500 ms"))
    (step,) = either.rows()
    assert step["basis"] == "estimated" and step["cost_nanos"] > 0


def test_a_trace_with_no_session_is_one_and_ends_with_its_root(otlp):
    root = span({})
    key = f"trace-{root['traceId']}"
    otlp.send(chat(None, parent=root))
    assert otlp.session(key)["state"] == "running"
    otlp.send(root)
    assert otlp.session(key)["state"] == "finished"


def test_a_loop_is_noted_but_the_session_is_not_shown_as_stopped(otlp):
    for number in range(12):
        otlp.send(chat(), tool(args={"query": f"refund {number}"}, result={"results": []}))
    (event,) = wait_for(lambda: otlp.rows("agents_event"))
    assert (event["kind"], event["layer"], otlp.session()["state"]) == ("shadow", "L1", "running")


def test_a_check_puts_an_observed_session_under_its_limits(otlp):
    otlp.send(chat(tokens=(3_000_000, 1)))
    reply = otlp.server.step(otlp.tenant, "chat", check={"id": "a", "kind": "tool", "name": "search"})
    otlp.send(chat())
    assert (reply["verdict"], reply["layer"], otlp.session()["observed"]) == ("stop", "L3", False)
