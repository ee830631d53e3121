"""Under any order of checks, records, repeats, orders and expiries, the counters equal the sum of the steps."""

from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agents.models import Session, Step
from agents.verify import find_faults
from ledger.clock import MINUTE_MS
from tests.gate.harness import Harness

amounts = st.sampled_from(["0", "0.000000001", "0.10", "0.75", "2"])
ids = st.sampled_from("abcd")
calls = st.sampled_from(
    [{"kind": "llm", "name": "gpt-4o"}, {"kind": "tool", "name": "t"}, {"kind": "llm", "name": "?"}]
)
estimates = (
    st.none() | st.fixed_dictionaries({"cost_usd": amounts}) | st.just({"max_output_tokens": 10**6, "can_clamp": True})
)
endings = st.fixed_dictionaries({"cost_usd": amounts}) | st.sampled_from(
    [{}, {"ran": False}, {"status": 500}, {"usage": {"input_tokens": 900, "output_tokens": 40}}]
)
checks = st.builds(lambda id, call, estimate: {"id": id, "estimate": estimate, **call}, ids, calls, estimates)
records = st.builds(lambda id, call, ending: {"id": id, **call, **ending}, ids, calls | st.just({}), endings)
names = st.sampled_from(["x", "y", "z"])
requests = st.fixed_dictionaries(
    {"tenant": st.sampled_from(["acme", "acme", "pooled"]), "session": names},
    optional={"parent": names, "check": checks, "record": st.lists(records, max_size=3), "finish": st.booleans()},
)
moves = st.one_of(
    st.lists(requests, min_size=1, max_size=5),
    st.lists(requests, min_size=1, max_size=5),
    st.sampled_from([MINUTE_MS, 16 * MINUTE_MS, 13 * 60 * MINUTE_MS, -MINUTE_MS]),
    st.sampled_from(["again", "paused", "running", "killed"]),
)


@settings(max_examples=120, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(moves, min_size=5, max_size=20))
def test_counters_equal_the_sum_of_the_steps(db, script):
    with transaction.atomic():
        gate, sent = Harness(), [{}]
        gate.caps("6", monthly="9", timezone="Asia/Kathmandu")
        gate.policy(max_steps=8)
        for move in script:
            if isinstance(move, int):
                gate.now_ms += move
                gate.work()
            elif isinstance(move, list) or move == "again":
                sent = sent if move == "again" else move
                gate.batch(*sent)
            elif session := Session.objects.filter(tenant__name="acme").order_by("id").first():
                gate.order(session.key, move)
        assert find_faults() == []
        for session in Session.objects.all():
            assert session.open_calls == Step.objects.filter(session=session, phase="running").count()
        gate.now_ms += 60 * MINUTE_MS
        gate.work()
        assert not Session.objects.exclude(held_nanos=0, held_tokens=0).exists()
        assert find_faults() == []
        transaction.set_rollback(True)
