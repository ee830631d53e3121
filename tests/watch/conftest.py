import pytest

from ledger import clock
from tests.watch.harness import Watched
from tests.watch.receivers import Hook


@pytest.fixture
def gate(db, monkeypatch):
    harness = Watched()
    monkeypatch.setattr(clock, "now_ms", lambda: harness.now_ms)
    return harness


@pytest.fixture
def hook():
    with Hook() as receiver:
        yield receiver
        receiver.answering.set()
