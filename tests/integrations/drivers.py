"""Each agent framework, guarded, behind one interface, so that a test can run on all of them.

A driver keeps its conversation, so a second `ask` sends the first one's messages to the provider.
"""

import asyncio
from itertools import count

import brakeline
from tests.integrations.callers import openai_client
from tests.integrations.harness import MODEL

LIMIT = 8000


def chat_model(url, **options):
    from langchain_openai import ChatOpenAI

    clients = {"http_client": openai_client(url)._client, "http_async_client": openai_client(url, True)._client}
    return ChatOpenAI(
        base_url=f"{url}/v1",
        api_key="test",
        **{"model": MODEL, "max_tokens": LIMIT, "http_socket_options": (), **clients, **options},
    )


class LangChain:
    """With `own_model`, the model is one in which Brakeline finds no provider's client, as with any local model."""

    modes = ("sync", "async", "stream")

    def __init__(self, url, tools, mode, own_model=False):
        self.mode = mode
        model = chat_model(url, stream_usage=True)
        self.graph = self.build(_hiding_its_client(model) if own_model else model, tools)

    def build(self, model, tools):
        from langchain.agents import create_agent
        from langgraph.checkpoint.memory import InMemorySaver

        return brakeline.guard(create_agent)(model, tools, checkpointer=InMemorySaver())

    async def ask(self, prompt="Where is my refund?"):
        given = {"messages": [("user", prompt)]}, {"configurable": {"thread_id": "1"}}
        if self.mode == "sync":
            state = await asyncio.to_thread(self.graph.invoke, *given)
        elif self.mode == "async":
            state = await self.graph.ainvoke(*given)
        else:
            heard = [message async for message, _ in self.graph.astream(*given, stream_mode="messages")]
            return "".join(each.text for each in heard if each.id == heard[-1].id)
        return state["messages"][-1].text


class LangGraph(LangChain):
    def build(self, model, tools):
        from langgraph.checkpoint.memory import InMemorySaver
        from langgraph.graph import START, MessagesState, StateGraph
        from langgraph.prebuilt import ToolNode, tools_condition

        from brakeline.integrations.langgraph import answer_on_stop

        model = brakeline.guard(model).bind_tools(tools)

        def think(state):
            return {"messages": [model.invoke(state["messages"])]}

        async def athink(state):
            return {"messages": [await model.ainvoke(state["messages"])]}

        graph = StateGraph(MessagesState)
        graph.add_node("model", answer_on_stop(think if self.mode == "sync" else athink))
        graph.add_node("tools", brakeline.guard(ToolNode(tools, handle_tool_errors=True)))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(checkpointer=InMemorySaver())


def _hiding_its_client(inner):
    from langchain_core.language_models import BaseChatModel

    class OwnModel(BaseChatModel):
        model: str = MODEL
        max_tokens: int = LIMIT
        _llm_type = property(lambda _: "own")

        def bind_tools(self, tools, **options):
            return self.bind(**inner.bind_tools(tools).kwargs)

        def _generate(self, messages, stop=None, run_manager=None, **options):
            return inner._generate(messages, max_tokens=self.max_tokens, **options)

        async def _astream(self, messages, stop=None, run_manager=None, **options):
            async for chunk in inner._astream(messages, max_tokens=self.max_tokens, **options):
                yield chunk

    return OwnModel()


class _Hidden:
    """Makes a model's provider client look like none that Brakeline knows."""

    def __init__(self, client):
        self._inner = client

    def __getattr__(self, name):
        return getattr(self._inner, name)


class PydanticAI:
    modes = ("async", "stream")

    def __init__(self, url, tools, mode, own_model=False, **options):
        from pydantic_ai import Agent
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        client = openai_client(url, True)
        model = OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=_Hidden(client) if own_model else client))
        self.agent = brakeline.guard(Agent(model, tools=tools, model_settings={"max_tokens": LIMIT}, **options))
        self.mode, self.history = mode, []

    async def ask(self, prompt="Where is my refund?"):
        if self.mode == "async":
            result = await self.agent.run(prompt, message_history=self.history)
            answer = result.output
        else:
            async with self.agent.run_stream(prompt, message_history=self.history) as result:
                answer = await result.get_output()
        self.history = result.all_messages()
        return answer


class AgentsSDK:
    modes = ("async", "stream")

    def __init__(self, url, tools, mode, own_model=False, **options):
        import agents

        client = openai_client(url, True)
        model = agents.OpenAIResponsesModel(MODEL, _Hidden(client) if own_model else client)
        tools = [agents.function_tool(tool) if callable(tool) else tool for tool in tools]
        settings = agents.ModelSettings(max_tokens=LIMIT)
        self.agent = agents.Agent(
            f"agent {next(_numbers)}", model=model, tools=tools, model_settings=settings, **options
        )
        self.runner, self.mode, self.history = brakeline.guard(agents.Runner), mode, []

    async def ask(self, prompt="Where is my refund?"):
        given = self.agent, [*self.history, {"role": "user", "content": prompt}]
        if self.mode == "async":
            result = await self.runner.run(*given, max_turns=100)
        else:
            result = self.runner.run_streamed(*given, max_turns=100)
            async for _ in result.stream_events():
                pass
        self.history = result.to_input_list()
        return result.final_output


_numbers = count(1)
