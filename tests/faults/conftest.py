from contextlib import ExitStack

import pytest

from tests.faults.drill import Drill
from tests.support.services import Postgres, Redis


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "new_drill" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(300 * config.getoption("fault_rounds")))


@pytest.fixture
def new_drill(request, new_server, pytestconfig):
    with ExitStack() as stack:

        def start(database, **options):
            own = [None, None]
            if database == "postgres":
                # The shared services skip the test if they are not installed.
                for name in ("postgres", "redis"):
                    request.getfixturevalue(name)
                own = [stack.enter_context(service()) for service in (Postgres, Redis)]
                options |= {"database_url": own[0].new_database(), "redis_url": own[1].new_database()}
            server = new_server(database, **options)
            stack.callback(server.kill)
            return Drill(server, *own, pytestconfig.getoption("fault_rounds"), pytestconfig.getoption("fault_seed"))

        yield start


@pytest.fixture
def drill(new_drill, database):
    return new_drill(database)


@pytest.fixture
def cluster(new_drill, postgres):
    """A drill on PostgreSQL and Redis, with two web processes, a worker and beat."""
    return new_drill("postgres")
