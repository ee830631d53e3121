import pytest
from django.db import connection
from django.db.models import F
from django.test.utils import CaptureQueriesContext

from agents import verify
from agents.models import Session, Step
from agents.retention import ageing
from ledger.models import Counter, Rollup
from ledger.spend.models import Summary


@pytest.fixture
def books(office):
    """A parent and a sub-agent in January, a call in March and its correction, and a hold."""
    office.caps("100", timezone="Asia/Kolkata")
    office.use("gpt-4o", session="old", request={"parent": "root", "labels": {"v": "1"}}, input_tokens=1_000_000)
    office.at("2027-03-10T23:45:00Z").use("own", session="new", input_tokens=1_000_000)
    office.price("own")
    office.correct("2027-03-01", "2027-03-31")
    office.check(usd="0.10")
    office.fold()
    assert verify.main([]) == 0
    return office


def total(office):
    return office.api("GET", "spend", first_day="2027-01-01")["total"]["cost_usd"]


@pytest.mark.parametrize(
    ("model", "column"),
    [
        (Counter, "spent_nanos"),
        (Counter, "held_nanos"),
        (Session, "spent_nanos"),
        (Step, "cost_nanos"),
        (Rollup, "cache_read_tokens"),
        (Summary, "cost_nanos"),
    ],
)
def test_one_nano_out_in_any_row_is_found(books, model, column):
    for pk in model.objects.values_list("pk", flat=True)[:8]:
        row = model.objects.filter(pk=pk)
        row.update(**{column: F(column) + 1})
        assert verify.find_faults()
        row.update(**{column: F(column) - 1})


@pytest.mark.parametrize(
    "damage",
    [
        lambda: Rollup.objects.all().delete(),
        lambda: Rollup.objects.update(cost_nanos=5, calls=9),
        lambda: Summary.objects.all().delete(),
    ],
)
def test_rebuilding_restores_rollups_and_summaries(books, damage):
    damage()
    assert verify.main([]) == 1
    assert verify.main(["--rebuild"]) == 0
    assert total(books) == "4.50"


def test_rebuilding_touches_only_the_days_asked_for(books):
    Rollup.objects.all().delete()
    assert verify.main(["--rebuild", "--from", "2027-03-01", "--tenant", "acme"]) == 1
    assert total(books) == "2.00"
    verify.main(["--rebuild"])


def test_money_outlives_its_steps_even_through_a_rebuild(books, capsys):
    Session.objects.filter(key="old").update(steps_pruned=True)
    Step.objects.filter(session__key="old").delete()
    assert verify.main(["--rebuild"]) == 0
    assert "aged out" in capsys.readouterr().out
    assert total(books) == "4.50"
    for rows in (Rollup.objects.filter(day="2027-01-15"), Counter.objects.filter(account=0, period="2027-01")):
        column = "cost_nanos" if rows.model is Rollup else "spent_nanos"
        rows.update(**{column: F(column) + 1})
        assert verify.main([]) == 1
        rows.update(**{column: F(column) - 1})


def test_steps_are_read_once_for_each_tenant_and_counters_once_in_all(books):
    books.pay("1", tenant="globex")
    with CaptureQueriesContext(connection) as queries:
        verify.find_faults()
    reads = [sum(f'FROM "{model._meta.db_table}"' in each["sql"] for each in queries) for model in (Step, Counter)]
    assert reads == [2, 1]


def test_an_empty_database_is_not_said_to_agree(db, capsys):
    assert verify.main([]) == 0
    said = capsys.readouterr().out
    assert "nothing was checked" in said and "agree" not in said


def test_corrected_and_closed_books_survive_retention_and_a_rebuild(books):
    closed = books.at("2027-04-02T12:00:00Z").api("POST", "tenants/acme/statements/2027-03/close")
    before = Step.objects.count()
    ageing.age_out_all(books.at("2029-01-01T12:00:00Z").now_ms)
    assert Step.objects.count() < before
    assert [verify.main(arguments) for arguments in ([], ["--rebuild"])] == [0, 0]
    assert total(books) == "4.50"
    assert books.api("GET", "tenants/acme/statements/2027-03") == closed
    assert books.api("GET", "tenants/acme/statements/2027-04")["late_usd"] == "0.00"
