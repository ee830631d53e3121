from contextlib import ExitStack
from functools import cache

import pytest

from tests.faults.drill import Drill
from tests.support.server import Server
from tests.support.services import Postgres, Redis


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "drills" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(400 * config.getoption("fault_rounds")))


@pytest.fixture(scope="package")
def drills(request, tmp_path_factory, pytestconfig):
    """One installation for each database lives through every fault in turn."""
    with ExitStack() as stack:

        @cache
        def install(database):
            services = []
            if database == "postgres":
                # The shared services skip the test if they are not installed.
                for name in ("postgres", "redis"):
                    request.getfixturevalue(name)
                services = [stack.enter_context(service()) for service in (Postgres, Redis)]
            server = Server(tmp_path_factory.mktemp("faults"), *[each.new_database() for each in services])
            options = map(pytestconfig.getoption, ("fault_rounds", "fault_seed"))
            drill = Drill(server, *(services or (None, None)), *options)
            stack.enter_context(server)
            return drill.set_up()

        yield install


def _mended(drill):
    drill.mend()
    with drill.server.showing_new_log_lines():
        yield drill


@pytest.fixture
def drill(drills, database):
    yield from _mended(drills(database))


@pytest.fixture
def cluster(drills, postgres):
    """The drill on PostgreSQL and Redis, with two web processes, a worker and beat."""
    yield from _mended(drills("postgres"))
