"""One tenant's session on a real server, and what the server booked for it."""

import json
import sqlite3
from contextlib import closing
from decimal import Decimal

from tests.support.processes import wait_for
from tests.support.server import unique

MODEL = "priced-for-tests"
PRICES = {
    "input_usd": "2",
    "cache_read_usd": "0.20",
    "cache_write_usd": "2.50",
    "cache_write_1h_usd": "4",
    "output_usd": "10",
}
CLOSING = "Sorry, I could not finish."
# No library may reach beyond the loopback mocks.
OFFLINE = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "GOOGLE_GENAI_USE_VERTEXAI": "false",
    "NO_PROXY": "127.0.0.1",
}


class Run:
    def __init__(self, server, client):
        self.server, self.client = server, client
        self.tenant, self.agent, self.id = unique("tenant"), unique("agent"), unique("chat")

    def session(self, **options):
        return self.client.session(self.id, tenant=self.tenant, agent=self.agent, **options)

    def policy(self, **limits):
        self.server.manage("PUT", "policies", self.agent, closing_message=CLOSING, **limits)

    def order(self, **change):
        self.server.step(self.tenant, self.id, agent=self.agent, record=[])
        self.server.manage("PATCH", "tenants", self.tenant, "sessions", self.id, **change)

    def view(self):
        self.client.flush()
        return self.server.session(self.tenant, self.id)

    def spent(self):
        """Once nothing is on hold."""
        view = wait_for(lambda: (view := self.view()) and not Decimal(view["held_usd"]) and view, what="the holds")
        return Decimal(view["spent_usd"])

    def steps(self):
        """The stored rows, which no API shows."""
        self.spent()
        [path] = self.server.data_dir.glob("*.sqlite3")
        with closing(sqlite3.connect(path)) as db:
            db.row_factory = sqlite3.Row
            query = (
                "SELECT step.* FROM agents_step step JOIN agents_session session ON session.id = step.session_id"
                " WHERE session.key = ? ORDER BY step.seq"
            )
            return [dict(row) for row in db.execute(query, (self.id,))]

    def kinds(self):
        return [step["kind"] for step in self.steps() if step["phase"] != "skipped"]


def mentions(value, text):
    return json.dumps(value, default=str).count(text)


def output_limit(request):
    return request.get("max_completion_tokens") or request.get("max_output_tokens") or request["max_tokens"]


def replies_by_call(request):
    """Each tool call in an OpenAI request with the reply that carries its id. A provider refuses one with none."""
    if "messages" in request:
        asked = [call["id"] for message in request["messages"] for call in message.get("tool_calls") or ()]
        replies = {each["tool_call_id"]: each["content"] for each in request["messages"] if each["role"] == "tool"}
    else:
        asked = [item["call_id"] for item in request["input"] if item.get("type") == "function_call"]
        replies = {item["call_id"]: item["output"] for item in request["input"] if "output" in item}
    assert sorted(asked) == sorted(replies)
    return [replies[id] for id in asked]
