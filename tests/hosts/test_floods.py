"""The polite flood, against a real API."""

import itertools
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager

from brakeline.http import SESSION_HEADER
from tests.hosts.agent import flood
from tests.hosts.api import page
from tests.hosts.libraries import CLIENTS
from tests.support.processes import ROOT, clean_env, wait_for


def sessions_seen(seen):
    return Counter(each.headers[SESSION_HEADER] for each in seen)


@contextmanager
def agent_processes(site, folder, count):
    """Of every library, over both web processes, and all begun at one moment."""
    server = site.server
    kinds = zip(range(count), itertools.cycle(CLIENTS), itertools.cycle([server.url, server.second_url]), strict=False)
    with ExitStack() as stack:
        agents = []
        for number, library, url in kinds:
            env = clean_env(PYTHONPATH=ROOT / "sdk", BRAKELINE_URL=url, BRAKELINE_API_KEY=server.agent_key)
            command = [sys.executable, "-m", "tests.hosts.agent", library, site.tenant, f"agent-{number}", site.api.url]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            agents.append(stack.enter_context(subprocess.Popen([*command, folder], env=env, cwd=ROOT, **pipes)))
            stack.callback(agents[-1].kill)
        assert [agent.stdout.readline() for agent in agents] == [b"ready\n"] * count
        for agent in agents:
            agent.stdin.write(b"\n")
        yield agents


def test_a_flooder_gets_200_requests_from_one_session(run, api, web):
    api.script = [200] * 50 + [500] + [200] * 148 + [(429, {"Retry-After": "1"})]
    assert flood(web, api.url).rule == "max_requests_per_host"
    assert len(api.seen) == 200


def test_a_healthy_download_of_150_pages_completes(site, api, http):
    with site.session():
        responses = [http.get(f"{api.url}/stats?page={number}") for number in range(150)]
    assert [(each.text, each.brakeline_hint) for each in responses] == [(page(number), None) for number in range(150)]


def test_a_flooder_gets_2000_requests_in_a_day_across_restarts(site, api, http):
    # At the default pace this takes seven minutes. test_limits.py runs it with every default, on a clock of its own.
    site.limit(per_minute=None)
    for _ in range(15):
        with site.session():
            stopped = flood(http, api.url)
    assert (len(api.seen), max(sessions_seen(api.seen).values()), stopped.rule) == (2000, 200, "host_per_day")


def test_ten_processes_share_60_a_minute_and_none_starves(site, api, tmp_path):
    site.limit(per_minute=60)
    with agent_processes(site, tmp_path, 10):
        wait_for(lambda: len(api.seen) >= 75, 150)
    times_s = [each.at_s for each in api.seen]
    assert min(later - earlier for earlier, later in zip(times_s, times_s[60:], strict=False)) >= 60
    turns = sessions_seen(api.seen[60:75])
    assert len(turns) == 10 and max(turns.values()) <= 2
