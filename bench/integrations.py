"""The latency that each integration adds, beside the unguarded call in the same run.

    python -m bench.integrations [--calls 300] [--only openai] [--peer PATH/TO/litellm]

One client, an embedded server with fsync on, and a mock provider on loopback. A provider's row is one call. A
framework's row is one run of three steps: model, tool, model. Times are medians; CPU is this process's.
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from inspect import isawaitable
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import brakeline
from bench import peer
from bench.installations import installation
from tests.integrations.callers import anthropic_client, gemini_client, openai_client
from tests.integrations.harness import OFFLINE
from tests.integrations.mock_provider import MockProvider, Turn
from tests.support.processes import ROOT, Process, free_port, listening
from tests.support.server import Server, unique
from tests.support.services import Redis

MODEL = "gpt-4o-mini"
TENANT = "bench"
SIZES = {"usual": 20, "10x": 200}
# Calls take turns in blocks, so that one side's work after its reply is not charged to the other.
BLOCK = 10

Messages = list[dict[str, str]]
Call = Callable[[Messages], Any]
Guard = Callable[[Any], Any]

_numbers = count()


def conversation(length: int) -> Messages:
    """About 200 tokens a message. The last is new each time, or Brakeline would stop the loop."""
    text = "The parcel left our warehouse on Monday, and the carrier says that it is on its way to you. " * 9
    earlier = [{"role": ("user", "assistant")[n % 2], "content": f"{n}. {text}"} for n in range(length)]
    return [*earlier, {"role": "user", "content": f"Where is order {next(_numbers)}?"}]


def search(query: str) -> str:
    """Searches the help."""
    return f"An article on {query}. " * 10


def openai_chat(url: str, is_async: bool, guard: Guard) -> Call:
    llm = guard(openai_client(url, is_async))
    return lambda messages: llm.chat.completions.create(model=MODEL, messages=messages)


def openai_chat_stream(url: str, is_async: bool, guard: Guard) -> Call:
    create = guard(openai_client(url, is_async)).chat.completions.create

    async def read(messages: Messages) -> list[Any]:
        return [chunk async for chunk in await create(model=MODEL, messages=messages, stream=True)]

    return read if is_async else lambda messages: list(create(model=MODEL, messages=messages, stream=True))


def openai_responses(url: str, is_async: bool, guard: Guard) -> Call:
    llm = guard(openai_client(url, is_async))
    return lambda messages: llm.responses.create(model=MODEL, input=messages)


def anthropic(url: str, is_async: bool, guard: Guard) -> Call:
    llm = guard(anthropic_client(url, is_async))
    return lambda messages: llm.messages.create(model="claude-haiku-4-5", messages=messages, max_tokens=1000)


def gemini(url: str, is_async: bool, guard: Guard) -> Call:
    llm = guard(gemini_client(url))
    return lambda messages: (llm.aio if is_async else llm).models.generate_content(
        model="gemini-2.5-flash", contents=[each["content"] for each in messages]
    )


def langchain(url: str, is_async: bool, guard: Guard) -> Call:
    from langchain.agents import create_agent

    return _invoking(guard(create_agent)(_chat_model(url), [search]), is_async)


def langgraph(url: str, is_async: bool, guard: Guard) -> Call:
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    model = guard(_chat_model(url)).bind_tools([search])
    graph = StateGraph(MessagesState).add_node("tools", guard(ToolNode([search])))
    graph.add_node("model", (lambda state: state["messages"]) | model | (lambda reply: {"messages": [reply]}))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return _invoking(graph.compile(), is_async)


def _chat_model(url: str) -> Any:
    from tests.integrations.drivers import chat_model

    return chat_model(url, model=MODEL)


def _invoking(graph: Any, is_async: bool) -> Call:
    return lambda messages: (graph.ainvoke if is_async else graph.invoke)({"messages": messages})


def agents_sdk(url: str, is_async: bool, guard: Guard) -> Call:
    import agents

    model = agents.OpenAIResponsesModel(MODEL, openai_client(url, True))
    agent, runner = agents.Agent("support", model=model, tools=[agents.function_tool(search)]), guard(agents.Runner)
    return lambda messages: (runner.run if is_async else runner.run_sync)(agent, messages)


def pydantic_ai(url: str, is_async: bool, guard: Guard) -> Call:
    from pydantic_ai import Agent, ModelRequest, ModelResponse, TextPart, UserPromptPart
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=openai_client(url, True)))
    agent = guard(Agent(model, tools=[search]))

    def message(role: str, content: str) -> Any:
        return ModelRequest([UserPromptPart(content)]) if role == "user" else ModelResponse([TextPart(content)])

    return lambda messages: (agent.run if is_async else agent.run_sync)(
        messages[-1]["content"], message_history=[message(**each) for each in messages[:-1]]
    )


PROVIDERS = (openai_chat, openai_chat_stream, openai_responses, anthropic, gemini)
FRAMEWORKS = (langchain, langgraph, agents_sdk, pydantic_ai)


class Timing(NamedTuple):
    ms: float
    cpu_ms: float


def compare(calls: list[Call], length: int, times: int, is_async: bool) -> list[Timing]:
    samples: list[list[Timing]] = [[] for _ in calls]

    def timed() -> Iterator[Any]:
        """Yields what each call returns, so that an async caller can await it within the timing."""
        for _ in range(1 + max(1, times // BLOCK)):
            for call, taken in zip(calls, samples, strict=True):
                for _ in range(BLOCK):
                    messages = conversation(length)
                    began, cpu = time.perf_counter(), time.process_time()
                    yield call(messages)
                    taken.append(Timing(1000 * (time.perf_counter() - began), 1000 * (time.process_time() - cpu)))

    async def awaited() -> None:
        for pending in timed():
            await pending

    if is_async:
        asyncio.get_event_loop().run_until_complete(awaited())
    else:
        assert not any(map(isawaitable, timed()))
    return [Timing(*map(statistics.median, zip(*taken[BLOCK:], strict=True))) for taken in samples]


def require_steps(server: Server, session: brakeline.Session, steps_a_call: int, times: int) -> None:
    """A stopped agent answers at once, which would look fast."""
    expected = steps_a_call * BLOCK * (1 + max(1, times // BLOCK))
    if (counted := server.session(TENANT, session.id)["steps"]) != expected:
        raise RuntimeError(f"Expected {expected} steps, but {counted} were counted. {session.stopped or ''}")


def each_integration(server: Server, client: brakeline.Client, url: str, times: int, only: str) -> None:
    print(f"{'':34}{'unguarded':>11}{'guarded':>11}{'ratio':>7}{'added a step':>14}{'of it CPU':>11}")
    for build in (each for each in (*PROVIDERS, *FRAMEWORKS) if only in each.__name__):
        steps = 3 if build in FRAMEWORKS else 1
        for mode in ("sync", "async"):
            calls = [build(url, mode == "async", guard) for guard in (lambda target: target, brakeline.guard)]
            for size, length in SIZES.items():
                with client.session(tenant=TENANT) as session:
                    bare, guarded = compare(calls, length, times, mode == "async")
                require_steps(server, session, steps, times)
                print(
                    f"{f'{build.__name__}, {mode}, {size}':34}{bare.ms:8.2f} ms{guarded.ms:8.2f} ms"
                    f"{guarded.ms / bare.ms:7.2f}{(guarded.ms - bare.ms) / steps:11.2f} ms"
                    f"{(guarded.cpu_ms - bare.cpu_ms) / steps:8.2f} ms",
                    flush=True,
                )


def beside_the_peer(server: Server, client: brakeline.Client, url: str, times: int, proxy: peer.Peer) -> None:
    proxy.require_limits()
    relay = openai_client(proxy.url.removesuffix("/v1")).with_options(api_key=peer.KEY)

    def relayed(messages: Messages) -> Any:
        return relay.chat.completions.create(model=MODEL, messages=messages, metadata={"session_id": "bench"})

    calls = [openai_chat(url, False, lambda llm: llm), openai_chat(url, False, brakeline.guard), relayed]
    for size, length in {"one message": 0, **SIZES}.items():
        with client.session(tenant=TENANT) as session:
            bare, guarded, proxied = compare(calls, length, times, False)
        require_steps(server, session, 1, times)
        ours, theirs = guarded.ms - bare.ms, proxied.ms - bare.ms
        print(
            f"OpenAI call, {size}: {bare.ms:.2f} ms unguarded. Brakeline adds {ours:.2f} ms and LiteLLM's proxy"
            f" {theirs:.2f} ms: {ours / theirs:.1%} of the peer's",
            flush=True,
        )


def kill_to_cut(server: Server, client: brakeline.Client, kills: int = 10) -> None:
    delays_s = []
    with MockProvider() as provider:
        provider.script(Turn(ending="stall"))
        read = openai_chat_stream(provider.url, False, brakeline.guard)

        def kill(session: str, after_s: float) -> None:
            provider.stalling.wait()
            time.sleep(after_s)
            delays_s.append(-time.perf_counter())
            server.manage("PATCH", "tenants", TENANT, "sessions", session, state="killed")

        for number in range(kills):
            provider.stalling.clear()
            with client.session(unique(), tenant=TENANT) as session, suppress(brakeline.Stopped):
                threading.Thread(target=kill, args=(session.id, number / kills)).start()
                read(conversation(0))
            delays_s[-1] += time.perf_counter()
    print(
        f"From a kill to the cut of a silent stream: {statistics.median(delays_s):.2f} s, at most {max(delays_s):.2f} s"
    )


class Provider(Process):
    def __init__(self, folder: Path) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [sys.executable, "-m", "tests.integrations.mock_provider", self.port]
        super().__init__(command, folder / "provider.log", cwd=ROOT)

    def ready(self) -> bool:
        return bool(listening(self.port))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--calls", type=int, default=300, help="for each figure")
    parser.add_argument("--only", default="", help="the integrations whose names hold this")
    parser.add_argument("--peer", help="the litellm program, in an environment with litellm[proxy]")
    options = parser.parse_args()
    os.environ.update(OFFLINE)
    # With the checkout last, `agents` is OpenAI's Agents SDK and not the server's package.
    sys.path.sort(key=lambda entry: Path(entry).resolve() == ROOT)
    asyncio.set_event_loop(asyncio.new_event_loop())
    with ExitStack() as stack:

        def started(process: Any) -> Any:
            stack.callback(process.kill)
            return process.start()

        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, server = started(Provider(folder)).url, stack.enter_context(installation("sqlite"))
        server.manage("PUT", "tenants", TENANT, daily_cap_usd="100000")
        server.manage("PUT", "policies", "default", max_steps=10**9, max_tokens=10**12, max_cost_usd="100000")
        client = brakeline.Client(server.url, server.agent_key, state_dir=folder, timeout_s=30, on_outage="closed")
        stack.enter_context(client)
        each_integration(server, client, url, options.calls, options.only)
        kill_to_cut(server, client)
        if options.peer:
            redis_url = stack.enter_context(Redis()).new_database()
            proxy = started(peer.Peer(options.peer, folder / "peer", f"{url}/v1", redis_url))
            beside_the_peer(server, client, url, options.calls, proxy)


if __name__ == "__main__":
    main()
