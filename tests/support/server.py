"""A real installation: `brakeline serve`, and with PostgreSQL and Redis also `brakeline worker` and `beat`."""

import sqlite3
import subprocess
import sys
import threading
import uuid
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import httpx
import psycopg

from tests.support.processes import ROOT, Process, clean_env, free_port, listening

BRAKELINE = [sys.executable, "-m", "brakeline"]
PASSWORD = "correct horse battery"


def unique(prefix="t"):
    """A name that no other test on a shared server uses."""
    return f"{prefix}-{uuid.uuid4().hex[:10]}"


def form_post(client, path, data=None, **options):
    """Posts as a page's form would, with the CSRF token."""
    return client.post(path, data=data, headers={"X-CSRFToken": client.cookies["brakeline_csrf"]}, **options)


class Web(Process):
    def __init__(self, log_path, command="serve", **options):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        super().__init__([*BRAKELINE, command, "--port", self.port], log_path, **options)

    def ready(self):
        return listening(self.port)


class Server:
    def __init__(self, folder, database_url=None, redis_url=None, command="serve", **env):
        self.folder = Path(folder)
        self.data_dir = self.folder / "data"
        self.database_url, self.redis_url = database_url, redis_url
        self.embedded = redis_url is None
        self.env = clean_env(
            PYTHONPATH=ROOT / "sdk",
            BRAKELINE_DATA_DIR=self.data_dir,
            BRAKELINE_DATABASE_URL=database_url or "",
            BRAKELINE_REDIS_URL=redis_url or "",
            **env,
        )
        self._options = {"env": self.env, "cwd": self.folder}
        self.web = Web(self.folder / "web.log", command, **self._options)
        self.url = self.web.url
        self.processes = [self.web]
        self._clients = {}
        if not self.embedded:
            self.worker = Process([*BRAKELINE, "worker"], self.folder / "worker.log", **self._options)
            self.beat = Process([*BRAKELINE, "beat"], self.folder / "beat.log", **self._options)
            self.processes += [self.worker, self.beat]
        self._users = {}

    # Processes

    def start(self):
        """Starts whatever is not running."""
        for process in [each.launch() for each in self.processes if not each.running]:
            process.wait_until_ready()
        return self

    def stop(self):
        for process in self.processes:
            process.stop()

    def kill(self):
        """kill -9 of every process."""
        for process in self.processes:
            process.kill()

    def restart(self):
        self.stop()
        self.start()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        for client in self._clients.values():
            client.close()

    @cached_property
    def second_url(self):
        """A second web process. Embedded there can be only one, and this is its URL."""
        if self.embedded:
            return self.url
        self.processes.append(web := Web(self.folder / "web2.log", **self._options))
        return web.start().url

    @property
    def log(self):
        return "\n".join(process.log for process in self.processes)

    @contextmanager
    def showing_new_log_lines(self):
        seen = {process: len(process.log) for process in self.processes}
        yield self
        print(*(process.log[seen.get(process, 0) :] for process in self.processes), sep="", end="")

    # Commands

    def run(self, *arguments, stdin="", check=True):
        """Runs `brakeline ...` on this installation, and returns the CompletedProcess."""
        done = subprocess.run(
            [*BRAKELINE, *map(str, arguments)], input=stdin, capture_output=True, text=True, **self._options
        )
        assert not check or done.returncode == 0, done.stdout + done.stderr
        return done

    def python(self, code):
        """Runs code with Django set up on this installation, and returns what it printed."""
        return self.run("manage", "shell", "--no-imports", "--command", code).stdout.strip()

    def connect(self):
        """A plain connection to its database, which `with` closes."""
        if self.database_url:
            return closing(psycopg.connect(self.database_url, autocommit=True))
        return closing(sqlite3.connect(self.data_dir / "brakeline.sqlite3", timeout=60, isolation_level=None))

    def query(self, sql):
        with self.connect() as connection:
            return connection.execute(sql).fetchall()

    def key(self, role="agent", tenant=None):
        return self.run("key", "create", "--role", role, *([f"--tenant={tenant}"] if tenant else [])).stdout.strip()

    @cached_property
    def agent_key(self):
        return self.key("agent")

    @cached_property
    def admin_key(self):
        return self.key("admin")

    def user(self, role="admin", tenants=()):
        """The name of a user whose password is PASSWORD. The same arguments give the same user."""
        if (role, *tenants) not in self._users:
            name = unique(role)
            bindings = [f"--tenant={tenant}" for tenant in tenants]
            self.run("user", "create", name, "--role", role, *bindings, "--password-stdin", stdin=PASSWORD)
            self._users[role, *tenants] = name
        return self._users[role, *tenants]

    # HTTP

    @property
    def http(self):
        """This thread's client. A shared pool now and then closes a connection that another thread has begun to use."""
        if (thread := threading.get_ident()) not in self._clients:
            self._clients[thread] = httpx.Client(base_url=self.url, timeout=60, trust_env=False, verify=False)
        return self._clients[thread]

    def post_steps(self, body, key=None, url=None):
        """The raw response of the step endpoint."""
        headers = {"Authorization": f"Bearer {key or self.agent_key}"}
        return self.http.post(f"{url or self.url}/api/v1/steps", json=body, headers=headers)

    def step(self, tenant, session, key=None, url=None, **fields):
        """Sends one request that must get HTTP 200, and returns the reply."""
        response = self.post_steps({"tenant": tenant, "session": session, **fields}, key, url)
        assert response.status_code == 200, response.text
        return response.json()

    def api(self, method, *segments, key=None, **body):
        """The raw response of the management API. Each segment of the path is percent-encoded."""
        path = "/".join(quote(segment, safe="") for segment in segments)
        headers = {"Authorization": f"Bearer {key or self.admin_key}"}
        return self.http.request(method, f"/api/v1/{path}", json=None if method == "GET" else body, headers=headers)

    def manage(self, method, *segments, **body):
        """A management call that must succeed, such as `manage("PUT", "tenants", name, daily_cap_usd="1")`."""
        response = self.api(method, *segments, **body)
        assert response.is_success, response.text
        return response.json()

    def session(self, tenant, session):
        return self.manage("GET", "tenants", tenant, "sessions", session)

    def sign_in(self, name):
        """An httpx client that holds the user's cookies."""
        client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        client.get("/sign-in/")
        response = form_post(client, "/sign-in/", {"username": name, "password": PASSWORD})
        assert response.status_code == 302, response.text
        return client
