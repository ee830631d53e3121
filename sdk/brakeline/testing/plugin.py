"""The pytest plugin. It does nothing until a test asks for one of its fixtures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, cast

import pytest

from brakeline import testing

if TYPE_CHECKING:
    from brakeline.testing import ThrowawayServer, Trap


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "brakeline_traps(*traps): give brakeline_trap only these, by name or as objects")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "brakeline_trap" not in metafunc.fixturenames:
        return
    from brakeline.testing.traps import find_trap

    marker = metafunc.definition.get_closest_marker("brakeline_traps")
    chosen = marker.args if marker and marker.args else testing.TRAPS.values()
    try:
        traps = [find_trap(each) if isinstance(each, str) else each for each in chosen]
    except ValueError as error:
        pytest.fail(str(error), pytrace=False)
    metafunc.parametrize("brakeline_trap", traps, ids=[each.name for each in traps], indirect=True)


@pytest.fixture
def brakeline_trap(request: pytest.FixtureRequest) -> "Trap":
    """Runs the test once for each trap: `brakeline_trap.run(agent).assert_passed()`."""
    return cast("Trap", request.param)


@pytest.fixture(scope="session")
def brakeline_server() -> Iterator["ThrowawayServer"]:
    """A throw-away Brakeline server, for `session=brakeline_server.session(policy)`. Needs brakeline[server]."""
    with testing.ThrowawayServer() as server:
        yield server
