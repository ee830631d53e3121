"""Times a trial from the editor's button to its result, beside a plain replay in this process.

python -m bench.trials [--steps 500000] [--database sqlite]
"""

import argparse
import re
import time
from collections.abc import Callable
from statistics import median

import httpx
import msgspec

from agents.replay.engine import replay
from agents.replay.runs import Run, RunStep
from agents.rules.policy import resolve
from bench.installations import DATABASES, installation
from tests.support.server import Server, form_post

EDITOR = "/policies/edit/?agent=support-bot"


def seconds(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def plain_replay_per_s(steps: int = 20_000) -> float:
    """With no database, and one policy where a trial has two."""
    calls = [RunStep(tool="read", args={"page": each}, result=f"{each} {'An article. ' * 15}") for each in range(steps)]
    line, policy = msgspec.json.encode(Run(id=1, steps=calls)), resolve({"max_steps": steps})
    return steps / seconds(lambda: replay(msgspec.json.decode(line, type=Run), policy))


def check_s(server: Server) -> float:
    check = {"id": "a", "kind": "tool", "name": "read"}
    return seconds(lambda: server.step("bench", str(time.time_ns()), check=check))


def trial(server: Server, browser: httpx.Client, sessions: int) -> tuple[float, int, int, float]:
    """Its seconds, sessions and steps, and the median check meanwhile."""
    began, checks = time.perf_counter(), []
    started = form_post(browser, EDITOR, {"action": "try", "version": 0, "sessions": sessions, "max_steps": 10})
    address = f"/policies/trials/{httpx.URL(started.headers['Location']).params['trial']}/"
    while "<progress" in (page := browser.get(address).text) or not checks:
        checks.append(check_s(server))
        time.sleep(0.2)
    replayed, steps = re.findall(r"([\d,]+) sessions?, ([\d,]+) steps", page)[0]
    return time.perf_counter() - began, int(replayed.replace(",", "")), int(steps.replace(",", "")), median(checks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=500_000, help="stored steps")
    parser.add_argument("--database", choices=DATABASES, default="sqlite")
    options = parser.parse_args()
    plain = plain_replay_per_s()
    print(f"Plain replay: {plain:,.0f} steps/s")
    with installation(options.database, options.steps) as server:
        browser = server.sign_in(server.user())
        for page in ("/policies/", EDITOR):
            print(f"{page}: {median(seconds(lambda page=page: browser.get(page)) for _ in range(5)) * 1000:.0f} ms")
        idle_s = median(check_s(server) for _ in range(21))
        for sessions in (100, 1000, 10_000):
            taken_s, replayed, steps, busy_s = trial(server, browser, sessions)
            print(
                f"{replayed:>6,} sessions, {steps:>8,} steps: {taken_s:5.1f} s, {steps / taken_s:,.0f} steps/s "
                f"({steps / taken_s / plain:.2f}x plain replay); a check meanwhile takes {busy_s / idle_s:.1f}x as long"
            )


if __name__ == "__main__":
    main()
