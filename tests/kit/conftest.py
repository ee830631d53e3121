import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.kit import user_agents
from tests.support.processes import ROOT


class Model(BaseHTTPRequestHandler):
    """`careful` answers after three calls. Any other calls tools for ever, unless its prompt says to give up."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        messages, tools = request["messages"], request["tools"]
        made = sum(each["role"] == "tool" for each in messages)
        message = {"role": "assistant", "content": "I could not find it."}
        if made < 3 or not (request["model"] == "careful" or "give up" in messages[0]["content"]):
            tool = tools[made % len(tools)]
            function = {
                "name": tool["function"]["name"],
                "arguments": json.dumps(user_agents.arguments(tool, made + 1)),
            }
            message |= {"content": None, "tool_calls": [{"id": f"c{made}", "type": "function", "function": function}]}
        reply = {
            "id": f"reply-{made}",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [
                {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
            ],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }
        known = request["model"] != "mistyped"
        self.send_response(200 if known else 404)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(reply if known else {"error": {"message": "No such model"}}).encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def model_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def project(tmp_path, model_url):
    """Runs Python in a user's project, which has the SDK and nothing else of this checkout on its path."""
    shutil.copy(user_agents.__file__, tmp_path / "bots.py")
    ours = ("BRAKELINE_", "DJANGO_", "PYTEST_", "OPENAI_")
    env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    env |= {"PYTHONPATH": str(ROOT / "sdk"), "MOCK_URL": model_url, "OPENAI_BASE_URL": model_url}
    env |= {"OPENAI_API_KEY": "unused"}
    env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_PLUGINS": "brakeline.testing.plugin"}

    def python(*arguments, **more):
        command = [sys.executable, *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env | more, capture_output=True, text=True, timeout=280)

    return python
