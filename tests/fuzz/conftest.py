import pytest


@pytest.fixture
def fuzzed(own_server):
    """A server of the test's own, which must come through with no fault logged and its books in order."""
    yield own_server
    assert "Traceback" not in own_server.log
    own_server.run("verify")
