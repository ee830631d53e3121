import pytest

from agents.verify import find_faults
from ledger import clock
from tests.finance.office import Office


@pytest.fixture
def office(db, monkeypatch):
    office = Office()
    monkeypatch.setattr(clock, "now_ms", lambda: office.now_ms)
    yield office
    assert find_faults() == []
