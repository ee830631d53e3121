"""Statements and corrections."""

from itertools import islice

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents.finance import corrections, repricing
from agents.models import Session, Step
from agents.verify import find_faults
from ledger.models import AuditEntry
from ledger.spend.days import Days
from ledger.spend.models import Correction, Share
from ledger.statements import months
from tests.finance.office import csv_rows

MILLION = 1_000_000
MARCH = {"first_day": "2027-03-01", "last_day": "2027-03-31"}


def statement(office, month):
    found = office.api("GET", f"tenants/acme/statements/{month}")
    [listed] = (each for each in office.api("GET", f"statements/{month}") if each["tenant"] == "acme")
    assert listed.items() <= found.items()
    return found["total_usd"], found["late_usd"]


def close(office, month, expect=200):
    return office.api("POST", f"tenants/acme/statements/{month}/close", expect)


def correct(office, **fields):
    return office.correct(**MARCH, **fields)


@pytest.fixture
def march(office):
    """March at $2 a million, and April at $3."""
    office.price(input_usd="2", output_usd="10")
    office.at("2027-03-10T12:00:00Z").use(session="march", input_tokens=MILLION)
    office.price(input_usd="3", output_usd="10", starts_on="2027-04-01")
    office.at("2027-04-02T12:00:00Z").use(input_tokens=MILLION)
    return office


def test_correcting_march_twice_books_one_audited_entry(march):
    assert [statement(march, month)[0] for month in ("2027-03", "2027-04")] == ["2.00", "3.00"]
    march.price(input_usd="1.50", output_usd="10")
    [previewed] = correct(march, apply=False)
    assert (previewed["before_usd"], previewed["after_usd"], previewed["correction_usd"]) == ("2.00", "1.50", "-0.50")
    assert not Correction.objects.exists()
    assert [correct(march)[0]["correction_usd"] for _ in range(2)] == ["-0.50", "0.00"]
    assert [entry.nanos for entry in Correction.objects.all()] == [-500_000_000]
    assert AuditEntry.objects.get(action="price.correct").after["correction_usd"] == "-0.50"
    assert Step.objects.get(session__key="march").cost_nanos == 2 * 10**9
    assert [statement(march, month)[0] for month in ("2027-03", "2027-04")] == ["1.50", "3.00"]


def test_a_correction_of_a_closed_month_lands_in_the_next_open_one(march, client_as):
    closed = close(march, "2027-03")
    march.price(input_usd="1.50", output_usd="10")
    correct(march)
    assert march.api("GET", "tenants/acme/statements/2027-03") == closed
    assert statement(march, "2027-04") == ("2.50", "-0.50")
    focus = csv_rows(client_as().get(f"/statements/2027-04/{march.tenant().pk}/export/?format=focus").content)
    assert [(row["BilledCost"], row["ChargeClass"], row["ChargePeriodStart"][:7]) for row in focus] == [
        ("3.00", "", "2027-04"),
        ("-0.50", "Correction", "2027-03"),
    ]
    assert {row["BillingPeriodStart"] for row in focus} == {"2027-04-01T00:00:00Z"}


def test_a_second_price_change_is_corrected_by_the_difference_only(march):
    for rate, difference in (("1.50", "-0.50"), ("1.75", "0.25"), ("2", "0.25")):
        march.price(input_usd=rate, output_usd="10")
        assert correct(march)[0]["correction_usd"] == difference


def test_two_people_booking_the_same_preview_book_it_once(march):
    march.price(input_usd="1", output_usd="10")
    jobs = [corrections.start(Days.month("2027-03"), "", None, actor, "why") for actor in ("one", "other")]
    march.reprice()
    for job in jobs:
        corrections.confirm(job, job.actor)
    march.reprice()
    other = march.api("GET", f"corrections/{jobs[1].id}")
    assert (other["state"], other["effects"][0]["correction_usd"]) == ("previewed", "0.00")
    assert statement(march, "2027-03")[0] == "1.00"


def test_asking_for_a_correction_reads_no_step(march, client_as):
    client = client_as("finance")
    with CaptureQueriesContext(connection) as queries:
        assert march.api("POST", "corrections", **MARCH)["state"] == "previewing"
        assert "Repricing…" in client.post("/prices/corrections/", MARCH | {"reason": "why"}, follow=True).text
    assert not [query for query in queries if "agents_step" in query["sql"]]


def test_a_correction_that_changes_workers_after_every_share_is_booked_once(office, monkeypatch):
    monkeypatch.setattr(repricing, "SHARE_SESSIONS", 2)
    monkeypatch.setattr(corrections, "SHARES_AT_ONCE", 1)
    for tenant in ("acme", "globex") * 5:
        office.at("2027-03-10T12:00:00Z").use("gpt-4o", tenant=tenant, input_tokens=100_000)
    office.price("gpt-4o")
    job = office.api("POST", "corrections", **MARCH, reason="why", apply=True)
    while list(islice(corrections.work(), 1)):
        assert find_faults() == []
    assert Share.objects.count() == 6
    effects = office.api("GET", f"corrections/{job['id']}")["effects"]
    assert [(each["calls"], each["correction_usd"]) for each in effects] == [(5, "-0.25")] * 2
    assert [entry.nanos for entry in Correction.objects.all()] == [-250_000_000] * 2
    assert statement(office, "2027-03")[0] == "1.00"


def test_a_price_changed_halfway_through_a_correction_applies_to_all_of_it(march, monkeypatch):
    monkeypatch.setattr(repricing, "SHARE_SESSIONS", 1)
    march.price(input_usd="1.50", output_usd="10")
    march.api("POST", "corrections", **MARCH, reason="why", apply=True)
    next(corrections.work())
    march.price(input_usd="1", output_usd="10")
    march.reprice()
    assert [entry.nanos for entry in Correction.objects.all()] == [-(10**9)]


def test_a_persons_new_preview_does_not_wait_for_their_last(march, client_as):
    client = client_as("finance")
    pages = [client.post("/prices/corrections/", MARCH | {"reason": "why"}).url for _ in range(2)]
    march.reprice()
    assert "began another preview" in client.get(pages[0]).text
    assert "Nothing to correct" in client.get(pages[1]).text
    assert pages[1] in client.get("/prices/corrections/").text


def test_a_correction_gives_back_todays_budget_and_spares_named_costs(office):
    office.at("2027-03-10T12:00:00Z").use("own", input_tokens=2 * MILLION)
    office.pay("1", "own")
    office.use("other", input_tokens=1000)
    assert office.check(session="next").verdict == "stop"
    office.price("own")
    office.price("other")
    assert correct(office, name="OWN")[0]["correction_usd"] == "-26.00"
    assert office.today() == ("5.015", "0.00")
    assert office.check(session="next").verdict == "allow"


def test_calls_whose_steps_aged_out_keep_their_price_and_are_counted(march):
    Session.objects.filter(key="march").update(steps_pruned=True)
    Step.objects.filter(session__key="march").delete()
    march.price(input_usd="1", output_usd="10")
    [effect] = correct(march)
    assert (effect["correction_usd"], effect["aged_out_calls"]) == ("0.00", 1)


def test_the_console_books_only_the_amount_that_was_previewed(march, client_as):
    client, form = client_as("finance"), MARCH | {"reason": "Agreed rate"}
    march.price(input_usd="1.50", output_usd="10")
    page = client.post("/prices/corrections/", form).url

    def after_booking(preview):
        client.post(f"{page}book/", {"preview": preview})
        march.reprice()
        return client.get(page).text

    march.reprice()
    assert "Book -$0.50" in client.get(page).text
    march.price(input_usd="1", output_usd="10")
    assert "changed since" in after_booking(1)
    assert "Book -$1.00" in after_booking(1)
    assert not Correction.objects.exists()
    assert "Booked -$1.00 for 1 tenant" in after_booking(2)
    assert Correction.objects.get().actor == client.user.username


def test_a_late_amount_is_stated_exactly_once_however_months_are_closed(office):
    office.caps("100")
    office.at("2027-03-31T23:50:00Z").check(usd="0.60", id="slow")
    office.at("2027-06-01T00:00:00Z").work()
    close(office, "2027-03")
    close(office, "2027-05")
    office.record("slow", cost_usd="0.20")
    assert [statement(office, f"2027-0{n}")[0] for n in range(3, 7)] == ["0.60", "-0.40", "0.00", "0.00"]
    close(office, "2027-04")
    office.price("own")
    assert [statement(office, f"2027-0{n}")[0] for n in range(3, 7)] == ["0.60", "-0.40", "0.00", "0.00"]
    office.at("2027-03-15T00:00:00Z").pay("5")
    assert statement(office, "2027-06") == ("5.00", "5.00")


def test_a_month_closes_only_once_it_has_ended_in_the_tenants_zone(office, client_as):
    office.caps("10", timezone="America/Los_Angeles")
    office.caps("10", timezone="Asia/Shanghai", tenant="east")
    close(office.at("2027-02-01T07:59:00Z"), "2027-01", expect=409)
    response = client_as("finance").post("/statements/2027-01/close/", follow=True)
    assert "Closed 1 statement. The month has not ended yet for 1 tenant." in response.text
    assert close(office.at("2027-02-01T08:00:00Z"), "2027-01") == close(office, "2027-01")
    assert AuditEntry.objects.filter(action="statement.close").count() == 2


def test_many_statements_are_closed_in_one_commit(office):
    for tenant in "abc":
        office.pay("1", tenant=tenant)
    with CaptureQueriesContext(connection) as queries:
        office.at("2027-02-02T00:00:00Z")
        assert months.close_all("2027-01", None, "tests") == (3, 0)
    assert sum(query["sql"].startswith('INSERT INTO "statements_') for query in queries) == 1
    assert [entry.after["total_usd"] for entry in AuditEntry.objects.filter(action="statement.close")] == ["1.00"] * 3


def test_the_lines_of_a_statement_add_up_to_its_total_in_cents(office, client_as):
    for model in "abc":
        office.pay("0.004", model)
    page = client_as().get(f"/statements/2027-01/{office.tenant().pk}/")
    assert (str(page.context["rounding"]), page.text.count(">$0.00<")) == ("0.01", 3)
    assert 'id="total">$0.01<' in page.text


def test_the_list_of_statements_takes_no_more_queries_as_months_are_closed(office):
    office.at("2027-07-02T12:00:00Z").pay("1")
    counts = set()
    for number in range(6, 0, -1):
        close(office, f"2027-0{number}")
        office.pay("0.25", occurred_at=f"2027-0{number}-10T12:00:00Z")
        with CaptureQueriesContext(connection) as queries:
            months.totals("2027-07", None)
        counts.add(len(queries))
    assert len(counts) == 1
    assert statement(office, "2027-07") == ("2.50", "1.50")
