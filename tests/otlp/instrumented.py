"""Agents traced by real instrumentations: `python -m tests.otlp.instrumented`.

It runs in a process of its own, since the tracer provider and the instrumentations are global.
"""

import os
import sys
from contextlib import suppress

import anthropic
import openai
from openinference.instrumentation import using_session
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from pydantic_ai import Agent
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

import brakeline
from tests.integrations.mock_provider import MockProvider, Turn

MODEL = "traced-model"


def search(query: str) -> dict:
    return {"results": [query]}


def converse(provider):
    claude = anthropic.AsyncAnthropic(base_url=provider.url, api_key="test")
    gpt = openai.AsyncOpenAI(base_url=f"{provider.url}/v1", api_key="test")
    provider.script(Turn(input=20_000, cached=10_000, written=2000, written_1h=3000), Turn())
    model = AnthropicModel(MODEL, provider=AnthropicProvider(anthropic_client=claude))
    Agent(model, name="support").run_sync("Hello", conversation_id="anthropic")
    provider.script(Turn(calls=[("search", {"query": "refunds"})], cached=500), Turn())
    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=gpt))
    Agent(model, name="support", tools=[search]).run_sync("Hello", conversation_id="openai")


def call_directly(provider):
    client = openai.OpenAI(base_url=f"{provider.url}/v1", api_key="test")
    provider.script(Turn(), Turn(status=400))
    with using_session("openinference"):
        client.chat.completions.create(model=MODEL, messages=[])
        with suppress(openai.BadRequestError):
            client.chat.completions.create(model=MODEL, messages=[])


def call_guarded(provider):
    provider.script(Turn())
    client = brakeline.guard(anthropic.Anthropic(base_url=provider.url, api_key="test"))
    with brakeline.Client(timeout_s=30).session("guarded", tenant=os.environ["TENANT"]):
        client.messages.create(model=MODEL, max_tokens=200, messages=[])


if __name__ == "__main__":
    tracing = TracerProvider()
    processor = {"batched": BatchSpanProcessor, "one by one": SimpleSpanProcessor}[sys.argv[1]]
    tracing.add_span_processor(processor(OTLPSpanExporter(timeout=60)))
    trace.set_tracer_provider(tracing)
    OpenAIInstrumentor().instrument()
    Agent.instrument_all()
    with MockProvider() as mock:
        for scene in (converse, call_directly, call_guarded):
            scene(mock)
    tracing.shutdown()
