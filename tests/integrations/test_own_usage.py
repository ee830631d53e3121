"""`record(usage=...)` with the figures of a library that is not guarded."""

from decimal import Decimal

import pytest
from anthropic import Anthropic
from google import genai
from langchain_openai import ChatOpenAI
from openai import OpenAI

import brakeline
from tests.integrations.harness import MODEL
from tests.integrations.mock_provider import Turn

ASKED = {"model": MODEL, "messages": [{"role": "user", "content": "Hello"}]}


def chat(url, wrap):
    with wrap(OpenAI(base_url=f"{url}/v1", api_key="test")) as llm:
        return llm.chat.completions.create(**ASKED).usage


def responses(url, wrap):
    with wrap(OpenAI(base_url=f"{url}/v1", api_key="test")) as llm:
        return llm.responses.create(model=MODEL, input="Hello").usage


def messages(url, wrap):
    with wrap(Anthropic(base_url=url, api_key="test")) as llm:
        return llm.messages.create(**ASKED, max_tokens=500).usage


def gemini(url, wrap):
    with wrap(genai.Client(api_key="test", http_options={"base_url": url})) as llm:
        return llm.models.generate_content(model=MODEL, contents="Hello").usage_metadata


def langchain(url, wrap):
    return wrap(ChatOpenAI(model=MODEL, base_url=f"{url}/v1", api_key="test")).invoke("Hello").usage_metadata


@pytest.mark.parametrize("ask", [chat, responses, messages, gemini, langchain])
def test_a_librarys_usage_is_booked_as_its_guard_would(provider, run, embedded_server, tenant, ask):
    provider.script(Turn(input=1000, cached=400, written=200, written_1h=50, output=100, thinking=30))
    usage = ask(provider.url, lambda client: client)
    with run.client.session("guarded", tenant=tenant):
        ask(provider.url, brakeline.guard)
    for name, given in (("object", usage), ("dict", usage if isinstance(usage, dict) else usage.model_dump())):
        with run.client.session(name, tenant=tenant) as session, session.step("llm", MODEL) as step:
            step.record(usage=given)
    assert run.client.flush()
    guarded, *own = (embedded_server.session(tenant, name) for name in ("guarded", "object", "dict"))
    assert [(each["tokens"], Decimal(each["spent_usd"])) for each in own] == [(1130, Decimal(guarded["spent_usd"]))] * 2


@pytest.mark.parametrize(
    ("usage", "cause"),
    [
        ({"prompt_tokens": 5, "completion_token": 2}, "unknown field"),
        ({"input_tokens": 5, "output_tokens": 2, "total_tokens": 7, "cache_read_tokens": 3}, "`total_tokens`"),
        ({"prompt_tokens": "many", "completion_tokens": 2}, "many"),
        ({"prompt_tokens": -5, "completion_tokens": 2}, "input_tokens"),
    ],
)
def test_counts_that_would_be_lost_are_refused(run, tenant, usage, cause):
    with pytest.raises(ValueError, match=cause):
        run.client.session(tenant=tenant).report("llm", MODEL, usage=usage)
