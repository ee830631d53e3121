"""Statements and corrections."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from agents.finance import corrections
from agents.models import Session, Step
from ledger.errors import Refused
from ledger.models import AuditEntry
from ledger.spend.days import Days
from ledger.spend.models import Correction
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
    return office.api("POST", "corrections", **MARCH | {"reason": "Agreed rate", "apply": True} | fields)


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
    scope = corrections.Scope(Days.month("2027-03"))
    first, second = (list(corrections.preview(scope)) for _ in range(2))
    corrections.book(first, scope, "one", "why")
    with pytest.raises(Refused, match="meanwhile"):
        corrections.book(second, scope, "other", "why")
    assert statement(march, "2027-03")[0] == "1.00"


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
    assert "Book -$0.50" in client.post("/prices/corrections/", form).text
    march.price(input_usd="1", output_usd="10")
    assert "changed since" in client.post("/prices/corrections/", form | {"previewed": "-500000000"}).text
    assert not Correction.objects.exists()
    client.post("/prices/corrections/", form | {"previewed": "-1000000000"})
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
