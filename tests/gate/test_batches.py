import msgspec

from agents.gate import batch
from agents.gate.intake import prepare
from agents.gate.queue import decide_all
from agents.models import Session
from brakeline import wire


def test_a_request_that_the_server_fails_on_fails_alone(gate, monkeypatch):
    answer_check = batch.answer_check

    def faulty(desk, journal, calls, lineage, item, check):
        reply = answer_check(desk, journal, calls, lineage, item, check)
        if check.id == "3":
            raise RuntimeError("after the hold was placed")
        return reply

    monkeypatch.setattr(batch, "answer_check", faulty)
    checks = [{"id": str(number), "kind": "tool", "name": "lookup", "args": number} for number in range(7)]
    requests = [{"tenant": "acme", "session": "s", "check": check} for check in checks]
    items = [prepare(gate.key, msgspec.convert(each, wire.StepRequest)) for each in requests]
    decide_all(items, False, None)

    assert items.pop(3).answer.status == 500
    assert [item.answer.verdict for item in items] == ["allow"] * 6
    assert list(Session.objects.get().step_set.order_by("seq").values_list("key", flat=True)) == list("012456")
