"""A tool loop written by hand on OpenAI's Chat Completions. Needs `openai` and OPENAI_API_KEY."""

import json

from openai import OpenAI

import brakeline

llm = brakeline.guard(OpenAI())
QUERY = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
TOOLS = [{"type": "function", "function": {"name": "search", "description": "Searches the help.", "parameters": QUERY}}]


@brakeline.tool
def search(query: str) -> str:
    return "Refunds take five days." if "refund" in query.lower() else "[]"


def support(question: str) -> str | None:
    messages = [{"role": "user", "content": question}]
    while True:
        reply = llm.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=TOOLS).choices[0].message
        if not reply.tool_calls:
            return reply.content
        messages.append(reply.model_dump(exclude_none=True))
        for call in reply.tool_calls:
            result = search(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


with brakeline.Client().session(tenant="acme", agent="support-bot") as session:
    print(session.run(support, "How long does a refund take?"))
