import pytest

from agents.verify import find_faults
from tests.gate.harness import Harness


@pytest.fixture
def gate(db):
    yield Harness()
    assert find_faults() == []
