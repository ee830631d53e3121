"""The console with much stored: its pages, an export, step to screen, and what open consoles cost the gate.

    python -m bench.console [--steps 5000000] [--database sqlite] [--only pages screen consoles]

Pages are timed at a tenth of the size too, so that one that grows with the data shows. Step to screen needs Chromium.
"""

import argparse
import html
import json
import re
import shutil
import statistics
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from random import Random
from urllib.parse import urlencode

import httpx
from playwright.sync_api import sync_playwright
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import ClientConnection, connect

from bench import load, workload
from bench.gate import WARM_UP_S, show, steps_of
from bench.installations import DATABASES, installation
from tests.support.server import Server, form_post, unique

PARTS = ("pages", "screen", "consoles")
CONSOLES = 20
BACKGROUND_RATE = 100
FLEET_QUERIES = (
    "q=no-such-session",
    "q=run-123",
    "sort=-spent",
    "tenant=tenant-03",
    "agent=coder",
    "model=mini",
    "label=version%3D1.4",
    "state=killed",
    "state=attention",
    "time=30d",
    "page=100",
)
_COUNT_QUERIES = """
import json
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from console.accounts.models import User

client, counts = Client(headers={{"host": "127.0.0.1"}}), []
client.force_login(User.objects.get(username={user!r}))
for path in {paths!r}:
    client.get(path)
    with CaptureQueriesContext(connection) as queries:
        client.get(path)
    counts.append(len(queries))
print(json.dumps(counts))
"""
# Resolves at the first frame that is drawn with the text on the page.
_AWAIT_TEXT = """text => { window.shown = new Promise(done => {
    const observer = new MutationObserver(() => {
        if (!document.body.textContent.includes(text)) return;
        observer.disconnect();
        requestAnimationFrame(() => done(Date.now()));
    });
    observer.observe(document.body, {subtree: true, childList: true, characterData: true});
    setTimeout(() => done(Date.now()), 10000);
})}"""


@dataclass
class Timing:
    median_ms: float
    queries: int


def _page(client: httpx.Client, path: str) -> str:
    return client.get(path).raise_for_status().text


def _session_paths(client: httpx.Client, query: str) -> list[str]:
    return re.findall(r'href="(/sessions/\d+/)"', _page(client, f"/?{query}"))


def _paths(client: httpx.Client) -> dict[str, str]:
    """Every page in the navigation, the fleet's searches, a tenant, and the longest session's pages."""
    navigation = _page(client, "/").partition('<nav aria-label="Main">')[2].partition("</nav>")[0]
    paths = [*re.findall(r'<a href="([^"]+)"', navigation), *(f"/?{query}" for query in FLEET_QUERIES)]
    long_run = _session_paths(client, "q=long-run")[0]
    return {path: path for path in paths} | {
        "a tenant's spend": re.findall(r'href="(/spend/tenants/\d+/)"', _page(client, long_run))[0],
        "the long session": long_run,
        "the long session, further back": f"{long_run}?before=2000",
        "the long session, a heatmap cell": f"{long_run}steps/?first=1&last=1500&name=search_kb",
        "the long session, one step": f"{long_run}steps/3/",
        "the long session, asking before a kill": f"/sessions/kill/?session={long_run.split('/')[2]}",
    }


def time_pages(server: Server, client: httpx.Client) -> dict[str, Timing]:
    def median_ms(path: str) -> float:
        times_s = [client.get(path).raise_for_status().elapsed.total_seconds() for _ in range(8)]
        return 1000 * statistics.median(times_s[1:])

    paths = _paths(client)
    times_ms = [median_ms(path) for path in paths.values()]
    counts = json.loads(server.python(_COUNT_QUERIES.format(user=server.user(), paths=list(paths.values()))))
    return dict(zip(paths, map(Timing, times_ms, counts), strict=True))


def compare_pages(database: str, tenth: dict[str, Timing], full: dict[str, Timing]) -> None:
    for name, timing in full.items():
        small = tenth[name]
        growth = f"{timing.median_ms / small.median_ms:.1f} times that at a tenth"
        queries = f"{timing.queries} queries ({small.queries})"
        show(f"{database}: {name}", f"{timing.median_ms:.0f} ms", f"{growth}; {queries}")


def export_and_kill(database: str, client: httpx.Client) -> None:
    """Export the longest session, and meanwhile kill other sessions, one after another."""
    export = f"{_session_paths(client, 'q=long-run')[0]}export/"
    others = _session_paths(client, "state=running&agent=coder")
    with ThreadPoolExecutor(1) as pool:
        downloading, kills_s = pool.submit(client.get, export), []
        while others and not (kills_s and downloading.done()):
            reply = form_post(client, f"/sessions/kill/?session={others.pop().split('/')[2]}", {"reason": "Bench"})
            kills_s.append(reply.raise_for_status().elapsed.total_seconds())
    response = downloading.result()
    steps, seconds = len(response.json()["steps"]), response.elapsed.total_seconds()
    show(f"{database}: export of {steps:,} steps", f"{seconds:.1f} s", f"{steps / seconds:,.0f} steps/s")
    show(f"{database}: slowest of {len(kills_s)} kills during the export", f"{1000 * max(kills_s):.0f} ms")


@contextmanager
def other_traffic(server: Server) -> Iterator[None]:
    """Steady steps in sessions that have all begun already, so that a session begun later stays atop the fleet."""
    done, scripts = threading.Event(), workload.steps(8, 8 * 25)
    for script in scripts:
        server.post_steps([json.loads(body) for body in islice(script, 25)]).raise_for_status()

    def send() -> None:
        while not done.is_set():
            load.run(steps_of(server), scripts, 2, BACKGROUND_RATE)

    with ThreadPoolExecutor(1) as pool:
        sending = pool.submit(send)
        try:
            yield
        finally:
            done.set()
        sending.result()


def step_to_screen(database: str, server: Server, client: httpx.Client, samples: int) -> None:
    """From just before an agent asks to the frame in which Chromium shows the step."""
    session, pause = unique("watched"), Random(0)

    def step(name: str) -> None:
        call = {"id": name, "kind": "tool", "name": name, "result": name, "useful": True}
        server.step("load-0", session, agent="bench", record=[call])

    with other_traffic(server), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(base_url=server.url)
        page.context.add_cookies([{"name": k, "value": v, "url": server.url} for k, v in client.cookies.items()])
        step("first")
        for title, path in (("session", _session_paths(client, f"q={session}")[0]), ("fleet", "/")):
            page.goto(path)
            page.wait_for_selector("body[data-connected]")
            result = load.Result()
            for _ in range(samples):
                time.sleep(pause.uniform(0.1, 0.4))
                page.evaluate(_AWAIT_TEXT, name := unique("tool"))
                began = time.time()
                step(name)
                result.latencies_s.append(page.evaluate("window.shown") / 1000 - began)
            beside = f"p50 {result.percentile_ms(50):.0f} ms, beside {BACKGROUND_RATE} other steps a second"
            show(f"{database}: step to screen, {title} page, p95", f"{result.percentile_ms(95):.0f} ms", beside)


@contextmanager
def open_consoles(server: Server, client: httpx.Client, paths: list[str]) -> Iterator[list[str]]:
    """Holds each page's socket open as its browser would, and yields the updates that arrive."""
    updates: list[str] = []

    def listen(socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            updates.extend(json.loads(message).get("address", "") for message in socket)

    headers = {"Origin": server.url, "Cookie": "; ".join(f"{k}={v}" for k, v in client.cookies.items())}
    with ThreadPoolExecutor(len(paths)) as pool, ExitStack() as sockets:
        for path in paths:
            regions = [("region", html.unescape(each)) for each in re.findall('data-live="(.*?)"', _page(client, path))]
            url = f"{server.url.replace('http', 'ws')}/live/?{urlencode(regions)}"
            pool.submit(listen, sockets.enter_context(connect(url, additional_headers=headers, proxy=None)))
        yield updates


def cost_of_consoles(database: str, server: Server, client: httpx.Client, seconds: float) -> None:
    """Half of the consoles show the fleet, and each of the rest a different busy session. Runs alternate."""
    target, scripts = steps_of(server), workload.steps()
    load.run(target, scripts, WARM_UP_S)
    paths = _session_paths(client, "agent=bench")[: CONSOLES // 2]
    paths += ["/"] * (CONSOLES - len(paths))
    alone, watched, updates = [], [], []
    for _ in range(3):
        alone.append(load.run(target, scripts, seconds).rate)
        with open_consoles(server, client, paths) as received:
            watched.append(load.run(target, scripts, seconds).rate)
        updates += filter(None, received)
    loss = 1 - statistics.median(watched) / statistics.median(alone)
    each = len(updates) / CONSOLES / (3 * seconds)
    show(f"{database}: steps, no console open", f"{statistics.median(alone):,.0f}/s")
    beside = f"{loss:.0%} fewer; {each:.1f} updates a second to each"
    show(f"{database}: steps, {CONSOLES} consoles open", f"{statistics.median(watched):,.0f}/s", beside)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=5_000_000, help="stored beforehand")
    parser.add_argument("--database", choices=DATABASES, help="only this one")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--samples", type=int, default=100, help="steps watched on each page")
    parser.add_argument("--seconds", type=float, default=8, help="for each of six runs of the gate")
    options = parser.parse_args()
    for database in [options.database] if options.database else DATABASES:
        tenth = {}
        if "pages" in options.only:
            with installation(database, options.steps // 10) as server:
                tenth = time_pages(server, server.sign_in(server.user()))
        with installation(database, options.steps) as server:
            client = server.sign_in(server.user())
            workload.prepare(server)
            if "pages" in options.only:
                compare_pages(database, tenth, time_pages(server, client))
                export_and_kill(database, client)
            if "screen" in options.only:
                step_to_screen(database, server, client, options.samples)
            if "consoles" in options.only:
                cost_of_consoles(database, server, client, options.seconds)


if __name__ == "__main__":
    main()
