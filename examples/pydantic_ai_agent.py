"""pydantic-ai, handing over to a person at a stop. Needs `pydantic-ai-slim[openai]` and OPENAI_API_KEY."""

from pydantic_ai import Agent

import brakeline


def search(query: str) -> str:
    """Searches the help."""
    return "Refunds take five days." if "refund" in query.lower() else "[]"


def hand_over(stopped: brakeline.Stopped) -> str:
    print(f"A ticket for the support team: {stopped.message}")
    return "I have asked a colleague to help you."


agent = brakeline.guard(Agent("openai:gpt-4o-mini", tools=[search]))

with brakeline.Client().session(tenant="acme", agent="support-bot", fallback=hand_over):
    print(agent.run_sync("How long does a refund take?").output)
