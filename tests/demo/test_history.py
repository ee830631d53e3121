from agents import keys
from agents.config import current_config
from agents.models import KeyRole, Session, Step
from agents.verify import find_faults
from console.demo import cast, history
from ledger import clock
from ledger.models import Counter, Tenant


def test_the_history_leaves_nothing_running_and_its_books_agree(transactional_db, monkeypatch):
    monkeypatch.setattr(history, "DAYS", 3)
    secret = keys.create_key(KeyRole.AGENT, name="demo", created_by=cast.ACTOR)
    cast.set_up()
    history.write_history(current_config().keys[keys.fingerprint(secret)])
    assert set(Step.objects.values_list("phase", flat=True)) == {"done", "skipped"}
    assert set(Session.objects.exclude(state="finished").values_list("agent", "state")) == {("helpdesk", "stopped")}
    assert find_faults() == []
    for tenant in Tenant.objects.all():
        today = Counter.objects.get(account=tenant.pk, period=clock.periods(clock.now_ms(), tenant.timezone).day)
        assert today.spent_nanos < 0.8 * tenant.daily_cap_nanos, f"{tenant.name} would open with an alert"
