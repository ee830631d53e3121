"""One tenant offers ten times what the server can take."""

import asyncio
import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

from tests.support.processes import wait_for
from tests.support.server import unique

# Arrays let one small client outrun the server.
ITEMS = 100
CONNECTIONS = 200
SECONDS = 5
MAX_REQUESTS = 20_000


class Flood:
    def __init__(self, server):
        self.server, self.tenant, self._numbers = server, unique("noisy"), count()
        # Outcomes by item. `at_once` counts the items of requests that were turned away whole.
        self.outcomes, self.slowest_s = Counter(), 0
        record = {"id": "#", "kind": "tool", "name": "search", "args": "query # " * 20, "result": "found # " * 20}
        items = [{"tenant": self.tenant, "session": f"s{n}", "record": [record]} for n in range(ITEMS)]
        self._body = json.dumps(items).encode()

    def run(self, connections, seconds, per_second=None):
        """Returns the requests sent each second. With no rate, each connection sends as soon as it is answered."""
        began, turns = time.monotonic(), count()

        async def client():
            reader, writer = await asyncio.open_connection("127.0.0.1", self.server.web.port)
            while (turn := next(turns)) < MAX_REQUESTS and time.monotonic() < began + seconds:
                if per_second:
                    if turn / per_second > seconds:
                        break
                    await asyncio.sleep(began + turn / per_second - time.monotonic())
                await self._post(reader, writer)
            writer.close()

        async def clients():
            await asyncio.gather(*(client() for _ in range(connections)))

        asyncio.run(clients())
        return (next(turns) - connections) / (time.monotonic() - began)

    async def _post(self, reader, writer):
        body, sent = self._body.replace(b"#", b"%d" % next(self._numbers)), time.monotonic()
        writer.write(
            b"POST /api/v1/steps HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer %b\r\n" % self._key
            + b"content-length: %d\r\n\r\n%b" % (len(body), body)
        )
        head = await reader.readuntil(b"\r\n\r\n")
        content = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        self.slowest_s = max(self.slowest_s, time.monotonic() - sent)
        if head.startswith(b"HTTP/1.1 200"):
            self.outcomes.update(reply.get("status", 200) for reply in json.loads(content))
        else:
            assert head.startswith(b"HTTP/1.1 503") and b"retry-after: " in head, head
            self.outcomes["at_once"] += ITEMS

    @property
    def _key(self):
        return self.server.agent_key.encode()


def resident_mib(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def test_ten_times_the_load_is_shed_and_harms_no_neighbour(drill):
    server, flood, quiet = drill.server, Flood(drill.server), unique("quiet")
    server.step(flood.tenant, "runaway")
    sustainable = flood.run(4, SECONDS / 2)
    assert "at_once" not in flood.outcomes
    flood.run(CONNECTIONS, SECONDS / 2, 10 * sustainable)
    warm_mib, neighbour = resident_mib(server.web), Counter()

    def ask(tenant, session):
        check = {"id": unique(), "kind": "tool", "name": "search"}
        return server.post_steps({"tenant": tenant, "session": session, "check": check}).json().get("verdict", "shed")

    def kill_in_the_flood(shed_before):
        wait_for(lambda: flood.outcomes["at_once"] > shed_before, what="the flood to be shed")
        return server.manage("PATCH", "tenants", flood.tenant, "sessions", "runaway", state="killed")

    with ThreadPoolExecutor(2) as pool:
        killing = pool.submit(kill_in_the_flood, flood.outcomes["at_once"])
        flooding = pool.submit(flood.run, CONNECTIONS, SECONDS * drill.rounds, 10 * sustainable)
        while not flooding.done():
            neighbour[ask(quiet, unique())] += 1
        offered = flooding.result()
    growth_mib = resident_mib(server.web) - warm_mib
    print(f"Sustainable {sustainable * ITEMS:.0f} steps/s, offered {offered * ITEMS:.0f}: {dict(flood.outcomes)}.")
    print(f"Slowest answer {flood.slowest_s:.1f} s, memory {growth_mib:+.0f} MiB, the neighbour got {dict(neighbour)}.")

    assert killing.result()["state"] == "killed"
    assert ask(flood.tenant, "runaway") == "stop"
    assert set(neighbour) == {"allow"}
    assert set(flood.outcomes) <= {200, 503, "at_once"}
    assert flood.outcomes["at_once"] > flood.outcomes[503], "Most refusals should come without a wait"
    assert growth_mib < 40
    steps = server.query(
        "SELECT sum(steps) FROM agents_session JOIN ledger_tenant t ON t.id = tenant_id "
        f"WHERE t.name = '{flood.tenant}'"
    )
    assert steps[0][0] >= flood.outcomes[200]
    server.run("verify")
