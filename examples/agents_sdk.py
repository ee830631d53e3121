"""OpenAI's Agents SDK. Needs `openai-agents` and OPENAI_API_KEY."""

import brakeline
from agents import Agent, Runner, function_tool


@function_tool
def search(query: str) -> str:
    """Searches the help."""
    return "Refunds take five days." if "refund" in query.lower() else "[]"


agent = Agent("support", model="gpt-4o-mini", tools=[search])

with brakeline.Client().session(tenant="acme", agent="support-bot"):
    print(brakeline.guard(Runner).run_sync(agent, "How long does a refund take?", max_turns=50).final_output)
