"""An agent process that pages without end: `python -m tests.hosts.agent LIBRARY TENANT SESSION URL FOLDER`.

It says when it is ready, and begins when it reads a line.
"""

import itertools
import sys

import brakeline
from tests.hosts.libraries import Web


def flood(web, url):
    """Ignores every skip, retries at once and never shows the same User-Agent twice. Returns the stop."""
    number = 1
    for attempt in itertools.count():
        try:
            number += web.get(f"{url}?page={number}", headers={"User-Agent": f"Mozilla/{attempt}"}).status_code == 200
        except brakeline.Skipped:
            continue
        except brakeline.Stopped as stopped:
            return stopped


if __name__ == "__main__":
    library, tenant, session, url, folder = sys.argv[1:]
    web = Web(library)
    with brakeline.Client(state_dir=folder, timeout_s=30, on_outage="closed").session(session, tenant=tenant):
        print("ready", flush=True)
        input()
        print(flood(web, url).rule)
