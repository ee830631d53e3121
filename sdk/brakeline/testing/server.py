"""A real Brakeline server in a subprocess, so that tests get the very verdicts that production would."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import httpx
import msgspec

from brakeline.client import Client
from brakeline.errors import BrakelineError
from brakeline.session import Session

START_S = 120
# -P keeps the working directory off the path: a project's own `agents` or `console` must not stand in for ours.
_COMMAND = (sys.executable, "-P", "-m", "brakeline")
_READY = re.compile(r"is running at (http://127\.0\.0\.1:\d+)")


class ServerUnavailable(BrakelineError):
    """The server did not start, as when the [server] extra is not installed."""


class ThrowawayServer:
    """Use it in a `with` block. It listens on a free loopback port, and its data is deleted at the end."""

    url: str
    api_key: str
    client: Client

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(TemporaryDirectory(prefix="brakeline-")))
            # Settings meant for a real installation must not reach this one.
            inherited = {name: value for name, value in os.environ.items() if not name.startswith("BRAKELINE_")}
            self._env = inherited | {"BRAKELINE_DATA_DIR": str(folder / "data")}
            self.api_key, self._admin_key = self._key("agent"), self._key("admin")
            log = folder / "log"
            with log.open("wb") as output:
                process = subprocess.Popen(
                    [*_COMMAND, "serve", "--port", "0"],
                    env=self._env,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                )
            stack.callback(process.wait)
            stack.callback(process.kill)
            self.url = _wait_until_ready(process, log)
            client = Client(self.url, self.api_key, timeout_s=30, on_outage="closed", state_dir=folder / "client")
            self.client = stack.enter_context(client)
            self._numbers = count(1)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()

    def session(self, policy: Mapping[str, Any] | None = None) -> Session:
        """A new session under this policy, or the defaults. It has a tenant of its own, so runs share no cap."""
        name = f"run-{next(self._numbers)}"
        self._put(f"policies/{name}", policy or {})
        self._put(f"tenants/{name}", {})
        return self.client.session(name, tenant=name, agent=name, parent=False)

    def _put(self, path: str, body: Mapping[str, Any]) -> None:
        headers = {"Authorization": f"Bearer {self._admin_key}"}
        content = msgspec.json.encode(body)
        response = httpx.put(f"{self.url}/api/v1/{path}", content=content, headers=headers, timeout=30, trust_env=False)
        if response.status_code == 400:
            raise ValueError(f"The policy is not valid: {response.json()['detail']}")
        response.raise_for_status()

    def _key(self, role: str) -> str:
        command = [*_COMMAND, "key", "create", "--role", role]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=START_S)
        if done.returncode:
            raise ServerUnavailable(f"Brakeline's verdicts need its server, which cannot run here.\n{done.stderr}")
        return done.stdout.strip()


def _wait_until_ready(process: "subprocess.Popen[bytes]", log: Path) -> str:
    deadline = time.monotonic() + START_S
    while not (ready := _READY.search(text := log.read_text(errors="replace"))):
        if process.poll() is not None or time.monotonic() > deadline:
            raise ServerUnavailable(f"The throw-away server did not start.\n{text}")
        time.sleep(0.05)
    return ready[1]
