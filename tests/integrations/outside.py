"""Runs tests of OpenAI's Agents SDK in a process where `agents` is that library, and not the server's package.

Loaded there as a plugin, this lends them the server of the process that started them.
"""

import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.support.processes import ROOT, clean_env
from tests.support.server import Server

IS_OUTSIDE = find_spec("agents").origin != str(ROOT / "agents/__init__.py")


def python(code, *arguments, cwd, **env):
    """The checkout comes last on the path, after the installed libraries."""
    command = [sys.executable, "-c", f"import sys; sys.path.append({str(ROOT)!r}); {code}", *map(str, arguments)]
    env = clean_env(PYTHONPATH=ROOT / "sdk", **env)
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def run_tests(server, folder, *files):
    (folder / "pytest.ini").write_text("[pytest]\nasyncio_mode = auto\ntimeout = 120\n")
    options = ["-c", "pytest.ini", "-q", "--tb=short", "--import-mode=importlib", "-p", "no:django", "-p", __name__]
    lent = "\n".join(map(str, (server.folder, server.url, server.agent_key, server.admin_key)))
    here = ROOT / "tests/integrations"
    paths = [f"--confcutdir={here}", *(here / file for file in files)]
    return python("import pytest; sys.exit(pytest.main())", *options, *paths, cwd=folder, LENT_SERVER=lent)


@pytest.fixture(scope="session")
def embedded_server():
    folder, *lent = os.environ["LENT_SERVER"].split("\n")
    server = Server(folder)
    server.url, server.agent_key, server.admin_key = lent
    return server
