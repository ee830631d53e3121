"""Claude, told its limits in the system prompt. Needs `anthropic` and ANTHROPIC_API_KEY."""

from anthropic import Anthropic

import brakeline

claude = brakeline.guard(Anthropic())


def support(question: str, limits: str) -> str:
    messages = [{"role": "user", "content": question}]
    with claude.messages.stream(model="claude-sonnet-4-5", max_tokens=1000, system=limits, messages=messages) as stream:
        return stream.get_final_text()


with brakeline.Client().session(tenant="acme", agent="support-bot") as session:
    print(session.run(support, "How long does a refund take?", session.instructions()))
