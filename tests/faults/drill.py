"""An installation with services of its own, and the drill that every fault is put through."""

import os
import random
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.faults.traffic import Traffic
from tests.support.processes import wait_for
from tests.support.server import unique

_SET_UP = """
from agents import keys
from ledger import installation
installation.set_caps(daily_cap_nanos=None, monthly_cap_nanos=None, pool_cap_nanos=10**18, actor="tests")
print(keys.create_key("agent"), keys.create_key("admin"))
"""


class Drill:
    def __init__(self, server, postgres, redis, rounds, seed):
        server.env["PYTHONPATH"] += f"{os.pathsep}{Path(__file__).parent / 'shifted'}"
        server.env["CLOCK_SHIFT_FILE"] = str(server.folder / "clock-shift")
        (server.folder / "clock-shift").touch()
        self.server, self.postgres, self.redis, self.rounds, self.seed = server, postgres, redis, rounds, seed
        self.shift_clocks(0)

    def set_up(self):
        self.server.agent_key, self.server.admin_key = self.server.python(_SET_UP).split()
        return self

    def mend(self):
        """Undoes whatever the last test left, even one that failed."""
        self.shift_clocks(0)
        for service in filter(None, (self.postgres, self.redis)):
            supervise(service)
        self.server.start()

    def shift_clocks(self, seconds):
        """Those of Brakeline's processes alone."""
        with (self.server.folder / "clock-shift").open("r+b") as file:
            file.write(seconds.to_bytes(8, signed=True))

    def run(self, fault):
        """`fault(traffic)` is a context manager. It mends only what a supervisor would, as it exits."""
        moments = random.Random(self.seed)
        with Traffic(self.server, self.seed) as traffic:
            for _ in range(self.rounds):
                traffic.overspend(unique("spent"))
                traffic.kill_soon(unique("killed-before")).result()
                traffic.flow(moments.randint(40, 80))
                with fault(traffic):
                    kill = traffic.kill_soon(unique("killed-during"))
                kill.result()
                traffic.flow(40)
                self._see_a_worker_work(traffic, unique("silent"))
        traffic.check_the_books()
        for name in traffic.ended:
            assert self.server.session(name, name)["state"] == ("killed" if "killed" in name else "stopped")
        wait_for(lambda: not self.server.query("SELECT 1 FROM agents_backlog LIMIT 1"), 60, "the backlog to empty")
        assert {self.server.http.get(f"{url}/healthz").status_code for url in traffic.urls} == {200}
        assert all(process.running for process in self.server.processes)
        self.server.run("verify")

    def _see_a_worker_work(self, traffic, name):
        """Only a worker stops a session that overspends and never asks again."""
        record = {"id": "dear", "kind": "llm", "name": "gpt-4o", "cost_usd": "6"}
        body = {"tenant": name, "session": name, "record": [record]}
        traffic.until(lambda: self.server.post_steps(body).status_code == 200, "a record to be taken")
        state = f"SELECT state FROM agents_session WHERE key = '{name}'"
        traffic.until(lambda: self.server.query(state) == [("stopped",)], "a worker to stop a silent session")


def supervise(service):
    """Starts it until it stays up. PostgreSQL refuses to while a killed child still has its shared memory."""
    wait_for(lambda: (service.running or service.launch()) and service.ready(), 180, "a restart")


@contextmanager
def frozen(process):
    # Twice, for a child that was born as the first signal came.
    for _ in range(2):
        process.signal_family(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal_family(signal.SIGCONT)


@contextmanager
def unable_to_write(process):
    """Every write to a file fails, its log included, as on a disk with no block left."""

    def limit(size):
        for pid in process.family():
            # As the user that it was started as. A child may have ended by now.
            command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
            subprocess.run(command, user=process.options.get("user"), cwd="/", stderr=subprocess.DEVNULL)

    limit(0)
    try:
        yield
    finally:
        if process.running:
            limit("unlimited")
