"""LangChain's `create_agent`. Needs `langchain`, `langchain-openai` and OPENAI_API_KEY."""

from langchain.agents import create_agent

import brakeline


def search(query: str) -> str:
    """Searches the help."""
    return "Refunds take five days." if "refund" in query.lower() else "[]"


agent = brakeline.guard(create_agent)("openai:gpt-4o-mini", [search])

with brakeline.Client().session(tenant="acme", agent="support-bot"):
    print(agent.invoke({"messages": "How long does a refund take?"})["messages"][-1].text)
