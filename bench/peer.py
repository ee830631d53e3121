"""LiteLLM's proxy as the peer: one worker, Redis, a per-session limit, and a mock model on loopback.

It runs from an environment of its own. Its database mode is not used, so it stores nothing durably.
"""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from tests.support.processes import Process, clean_env, free_port, listening

KEY = "sk-bench"
# Without a database, this hook is the way to give a key a per-session limit.
_AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, metadata={"max_iterations": 2 if api_key == "sk-probe" else 10**7})
"""


class Peer(Process):
    def __init__(self, program: str, folder: Path, model_url: str, redis_url: str) -> None:
        folder.mkdir()
        redis = urlsplit(redis_url)
        model = {"model": "openai/gpt-4o-mini", "api_base": model_url, "api_key": "mock"}
        cache = {"type": "redis", "host": redis.hostname, "port": redis.port, "supported_call_types": []}
        settings = {
            "model_list": [{"model_name": "gpt-4o-mini", "litellm_params": model}],
            "general_settings": {"master_key": "sk-master", "custom_auth": "bench_auth.check"},
            "litellm_settings": {"telemetry": False, "cache": True, "cache_params": cache},
        }
        (folder / "config.yaml").write_text(json.dumps(settings))
        (folder / "bench_auth.py").write_text(_AUTH)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        command = [program, "--config", "config.yaml", "--host", "127.0.0.1", "--port", self.port, "--num_workers", 1]
        offline = ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "LITELLM_LOCAL_BLOG_POSTS")
        env = clean_env(LITELLM_LOG="ERROR", **dict.fromkeys(offline, "True"))
        super().__init__(command, folder / "log", cwd=folder, env=env)

    def ready(self) -> bool:
        return bool(listening(self.port))

    def require_limits(self) -> None:
        """Fail unless the per-session limit really is in force."""
        headers, body = {"Authorization": "Bearer sk-probe", "Content-Type": "application/json"}, next(calls(1)[0])
        posts = (
            httpx.post(f"{self.url}/chat/completions", headers=headers, content=body, timeout=60) for _ in range(3)
        )
        statuses = [response.status_code for response in posts]
        if statuses != [200, 200, 429]:
            raise RuntimeError(f"The peer's session limit of 2 gave {statuses}:\n{self.log[-2000:]}")


def calls(clients: int, sessions: int = 2000) -> list[Iterator[bytes]]:
    body = b'{"model":"gpt-4o-mini","messages":[{"role":"user","content":"Hello"}],"metadata":{"session_id":"%d-%d"}}'
    return [itertools.cycle([body % (clients, each) for each in range(n, sessions, clients)]) for n in range(clients)]
