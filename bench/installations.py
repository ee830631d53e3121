"""Throw-away installations to measure, with fsync on and workers running."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tests.support.processes import ROOT
from tests.support.server import Server
from tests.support.services import Postgres, Redis

DATABASES = ("sqlite", "postgres")


@contextmanager
def installation(database: str, stored_steps: int = 0, tenants: int = 20) -> Iterator[Server]:
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="brakeline-bench-"))
        services = (Postgres, Redis) if database == "postgres" else ()
        server = Server(folder, *[stack.enter_context(service()).new_database() for service in services])
        if stored_steps:
            fill = [sys.executable, "-m", "bench.dataset", f"--steps={stored_steps}", f"--tenants={tenants}"]
            subprocess.run(fill, env=server.env, cwd=ROOT, check=True, stdout=subprocess.DEVNULL)
        yield stack.enter_context(server)
