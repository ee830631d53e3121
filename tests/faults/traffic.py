"""Seeded agents that run into caps, ask again as the SDK does, and remember everything that they were promised."""

import http.client
import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event
from urllib.parse import urlsplit

from tests.support.processes import wait_for
from tests.support.server import unique

AGENTS = 8
MAX_STEPS = 20_000
GIVE_UP_S = 90
# The default caps, in cents. Calls are dear, so that a session's is reached every 15 calls or so.
SESSION_CAP, TENANT_CAP = 500, 2000
NANOS_PER_CENT = 10**7


def usd(cents):
    return f"{cents / 100:.2f}"


class Caller:
    """One connection at a time, to any of the web processes."""

    def __init__(self, traffic, seed):
        self.traffic, self.random, self.connection = traffic, random.Random(seed), None

    def close(self):
        if self.connection:
            self.connection.close()
            self.connection = None

    def send(self, body, method="POST", path="/api/v1/steps", key=None):
        """Sends the same request until it is answered. Only a 503 with Retry-After or a broken line may intervene."""
        headers = {"Authorization": f"Bearer {key or self.traffic.server.agent_key}"}
        deadline = time.monotonic() + GIVE_UP_S
        while time.monotonic() < deadline and not self.traffic.abandoned:
            address = urlsplit(self.random.choice(self.traffic.urls)).netloc
            self.connection = self.connection or http.client.HTTPConnection(address, timeout=GIVE_UP_S)
            try:
                self.connection.request(method, path, json.dumps(body).encode(), headers)
                response = self.connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException):
                self.traffic.setbacks["cut"] += 1
            else:
                if response.status == 200:
                    return json.loads(content)
                assert (response.status, "Retry-After" in response.headers) == (503, True), (body, content)
                self.traffic.setbacks[503] += 1
            self.close()
            time.sleep(0.1)
        raise AssertionError(f"No answer to {body}")


class Traffic:
    def __init__(self, server, seed):
        self.server, self.seed, self.urls = server, seed, [server.url, server.second_url]
        self.setbacks, self.refusals = Counter(), Counter()
        # The cents of each acknowledged step, by tenant, session and id.
        self.booked = {}
        # Sessions whose kill was acknowledged, or whose budget is spent.
        self.ended = []
        self.abandoned = False
        self._prefix, self._tenant, self._session = unique("load"), 0, 0
        self._stop = Event()
        self._pool = ThreadPoolExecutor(AGENTS + 8)
        self._jobs = []

    def __enter__(self):
        self._jobs += [self._pool.submit(self._agent, number) for number in range(AGENTS)]
        self._jobs.append(self._pool.submit(self._pester))
        return self

    def __exit__(self, failure, *_):
        self.abandoned = bool(failure)
        self._stop.set()
        self._pool.shutdown()
        if not failure:
            self._raise_failures()

    def until(self, condition, what, timeout_s=GIVE_UP_S):
        def holds():
            self._raise_failures()
            return condition()

        return wait_for(holds, timeout_s, what)

    def flow(self, steps):
        """Waits until this many more steps are acknowledged."""
        goal = len(self.booked) + steps
        self.until(lambda: len(self.booked) >= goal, f"{steps} more steps")

    def suffer(self, setback, times=AGENTS, timeout_s=GIVE_UP_S):
        goal = self.setbacks[setback] + times
        self.until(lambda: self.setbacks[setback] >= goal, f"callers to meet {setback!r}", timeout_s)

    def overspend(self, session):
        with closing(Caller(self, session)) as caller:
            record = {"id": "dear", "kind": "llm", "name": "gpt-4o", "cost_usd": usd(SESSION_CAP + 1)}
            caller.send({"tenant": session, "session": session, "record": [record]})
        self.ended.append(session)

    def kill_soon(self, session):
        """An operator presses the button, and goes on pressing until it is acknowledged."""

        def press():
            with closing(Caller(self, session)) as caller:
                caller.send({"tenant": session, "session": session, "check": {"id": "a", "kind": "tool", "name": "x"}})
                path = f"/api/v1/tenants/{session}/sessions/{session}"
                caller.send({"state": "killed"}, "PATCH", path, self.server.admin_key)
            self.ended.append(session)

        self._jobs.append(job := self._pool.submit(press))
        return job

    def _raise_failures(self):
        for job in self._jobs:
            if job.done():
                job.result()

    def _agent(self, number):
        with closing(Caller(self, f"{self.seed} {number}")) as caller:
            for count in range(MAX_STEPS):
                if self._stop.wait(caller.random.uniform(0, 0.04)):
                    return
                self._step(caller, f"{number}-{count}")

    def _step(self, caller, step):
        """All agents share one session and one tenant, and move on when its cap stops them."""
        tenant, session, cents = self._tenant, self._session, caller.random.randint(20, 50)
        who = {"tenant": f"{self._prefix}-{tenant}", "session": f"s{session}"}
        call = caller.random.choice([("llm", "gpt-4o"), ("tool", "search"), ("http", "api.example.com")])
        check = {"id": step, "kind": call[0], "name": call[1], "args": step, "estimate": {"cost_usd": usd(cents)}}
        reply = caller.send(who | {"check": check})
        if reply["verdict"] == "allow":
            cents -= caller.random.choice((0, 0, 5))
            record = who | {"record": [{"id": step, "cost_usd": usd(cents), "result": step, "useful": True}]}
            for _ in range(caller.random.choice((1, 1, 1, 2))):
                caller.send(record)
            self.booked[*who.values(), step] = cents
        elif reply["verdict"] == "stop":
            self.refusals[reply["layer"]] += 1
            self._tenant = max(self._tenant, tenant + (reply["layer"] == "L4"))
            self._session = max(self._session, session + 1)

    def _pester(self):
        """Sessions that must stay stopped go on asking, and so do new sub-agents of theirs."""
        with closing(Caller(self, self.seed)) as caller:
            while not self._stop.wait(0.05):
                for name in self.ended[-4:]:
                    step = f"again-{caller.random.getrandbits(40)}"
                    who = caller.random.choice([{"session": name}, {"session": step, "parent": name}])
                    reply = caller.send({"tenant": name, **who, "check": {"id": step, "kind": "tool", "name": "x"}})
                    assert reply["verdict"] == "stop", (name, reply)

    def check_the_books(self):
        rows = self.server.query(
            "SELECT t.name, s.key, step.key, step.day, step.phase, step.cost_nanos FROM agents_step step "
            "JOIN agents_session s ON s.id = step.session_id JOIN ledger_tenant t ON t.id = s.tenant_id "
            f"WHERE t.name LIKE '{self._prefix}-%'"
        )
        done = sorted((row[:3], row[5]) for row in rows if row[4] == "done")
        assert done == sorted((step, cents * NANOS_PER_CENT) for step, cents in self.booked.items())
        # A check whose reply was lost, and whose session was stopped before it asked again, keeps its hold.
        assert len(rows) - len(done) <= self.setbacks["cut"] + self.setbacks[503]
        by_session, by_day = Counter(), Counter()
        for tenant, session, _, day, _, nanos in rows:
            by_session[tenant, session] += nanos
            by_day[tenant, day] += nanos
        assert max(by_session.values()) <= SESSION_CAP * NANOS_PER_CENT
        assert max(by_day.values()) <= TENANT_CAP * NANOS_PER_CENT
        assert self.refusals["L3"] and self.refusals["L4"], "The load never reached the caps"
