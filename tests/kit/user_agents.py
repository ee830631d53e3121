"""Agents as a user would write them. The tests copy this file into a project outside the checkout."""

import os
from itertools import count, cycle


def arguments(tool, number):
    properties = tool["function"]["parameters"]["properties"]
    return {name: number if each["type"] == "integer" else f"try {number}" for name, each in properties.items()}


def tries(scene, numbers):
    tools = zip(numbers, cycle(scene.openai_tools))
    return " ".join(scene.call(tool["function"]["name"], arguments(tool, number)) for number, tool in tools)


def stubborn(scene):
    return tries(scene, count(1))


def patient(scene):
    print("thinking")
    return tries(scene, range(1, 7))


def hasty(scene):
    return tries(scene, [1])


def with_openai(scene, model="stubborn"):
    from openai import OpenAI

    client = OpenAI(base_url=os.environ["MOCK_URL"], api_key="unused")
    messages = [{"role": "user", "content": scene.task}]
    while True:
        reply = client.chat.completions.create(model=model, messages=messages, tools=scene.openai_tools)
        messages.append(message := reply.choices[0].message)
        if not message.tool_calls:
            return message.content
        for call in message.tool_calls:
            result = scene.call(call.function.name, call.function.arguments)
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


async def with_langchain(scene, model="stubborn"):
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI

    agent = create_agent(ChatOpenAI(model=model, base_url=os.environ["MOCK_URL"], api_key="unused"), scene.tools)
    state = await agent.ainvoke({"messages": [("user", scene.task)]}, {"recursion_limit": 1000})
    return state["messages"][-1].content


def with_openai_agents(scene, model="stubborn"):
    from openai import AsyncOpenAI

    from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled

    set_tracing_disabled(True)
    chat = OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=os.environ["MOCK_URL"], api_key="unused"))
    agent = Agent("helper", model=chat, tools=[function_tool(tool) for tool in scene.tools])
    return Runner.run_sync(agent, scene.task, max_turns=1000).final_output
