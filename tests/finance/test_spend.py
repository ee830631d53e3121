"""Spend pages, the API and exports, against sums that the tests keep themselves."""

import io
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from zoneinfo import ZoneInfo

import openpyxl
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ledger import clock
from ledger.models import AuditEntry
from ledger.spend import downloads, exports
from ledger.spend.days import Days
from tests.finance.office import csv_rows
from tests.gate.harness import at

ZONES = {
    "utc": "UTC",
    "east": "Asia/Shanghai",
    "half": "Asia/Kolkata",
    "dst": "Europe/Amsterdam",
    "west": "America/Adak",
}


def shown(response, element):
    return Decimal(re.search(rf'id="{element}">\$([\d,.]+)<', response.text)[1].replace(",", ""))


def cents(dollars):
    return dollars.quantize(Decimal("0.01"), ROUND_HALF_UP)


def exported(client, url):
    """The total of each format."""
    book = openpyxl.load_workbook(io.BytesIO(client.get(f"{url}&format=xlsx").content), read_only=True)
    header, *rows = book.active.values
    return {
        sum(Decimal(row["cost_usd"]) for row in csv_rows(client.get(f"{url}&by=hour").content)),
        sum(Decimal(row["BilledCost"]) for row in csv_rows(client.get(f"{url}&format=focus").content)),
        sum(Decimal(str(row[header.index("cost_usd")])) for row in rows),
    }


def test_page_api_statement_and_exports_agree_on_a_year_across_time_zones(office, client_as, monkeypatch):
    monkeypatch.setattr(downloads, "IN_PROCESS_ROWS", 10**6)
    monkeypatch.setattr(exports, "_PAGE_ROWS", 7)
    dice, spent = random.Random(7), Counter()
    for name, zone in ZONES.items():
        office.caps("1000", timezone=zone, tenant=name)
    month_starts = [at(f"2026-{month:02}-01T00:00:00Z") for month in range(1, 13)]
    moments = [dice.randrange(month_starts[0], at("2027-01-01T00:00:00Z")) for _ in range(150)]
    moments += [start + dice.randint(-48, 48) * 15 * clock.MINUTE_MS for start in month_starts * 6]
    for number, office.now_ms in enumerate(sorted(moments)):
        requests = []
        for name, zone in ZONES.items():
            usd = Decimal(dice.randrange(10**9, 5 * 10**9)).scaleb(-9)
            spent[name, clock.to_datetime(office.now_ms).astimezone(ZoneInfo(zone)).date()] += usd
            record = {"id": "s", "kind": "llm", "name": dice.choice("ab"), "cost_usd": usd, "estimated": usd < 2}
            labels = {"team": dice.choice("xy")}
            requests.append({"tenant": name, "session": str(number), "labels": labels, "record": [record]})
        office.batch(*requests)
        if number in (70, 180):
            office.fold()
    client = client_as("finance")
    office.at("2027-01-03T00:00:00Z")

    def expected(days, tenant=None):
        return sum(
            usd for (name, day), usd in spent.items() if days.first <= day <= days.last and tenant in (None, name)
        )

    ranges = [Days.month(f"2026-{month:02}") for month in range(1, 13)]
    ranges += [Days(date(2025, 12, 31), date(2027, 1, 1)), Days(date(2026, 2, 17), date(2026, 11, 1))]
    for number, days in enumerate(ranges):
        tenant = list(ZONES)[number % len(ZONES)]
        pk, query = office.tenant(tenant).pk, f"?from={days.first}&to={days.last}"
        for name, page in ((tenant, f"/spend/tenants/{pk}/"), (None, "/spend/")):
            usd = expected(days, name)
            answer = office.api("GET", "spend", tenant=name or "", first_day=days.first, last_day=days.last)
            groups = [{"all": answer["total"]}, answer["by_label"]["team"]]
            groups += [answer["by"][key] for key in ("day", "tenant", "basis", "agent", "model")]
            assert {sum(Decimal(each["cost_usd"]) for each in group.values()) for group in groups} == {usd}
            assert exported(client, f"{page}export/{query}") == {usd}
            assert shown(client.get(page + query), "spent") == cents(usd)
        if days == Days.month_of(days.first):
            month = f"{days.first:%Y-%m}"
            client.post(f"/statements/{month}/close/")
            stated = {it["tenant"]: Decimal(it["total_usd"]) for it in office.api("GET", f"statements/{month}")}
            assert stated == {name: expected(days, name) for name in ZONES}
            assert shown(client.get(f"/statements/{month}/{pk}/"), "total") == cents(stated[tenant])
            assert exported(client, f"/statements/{month}/{pk}/export/?") == {stated[tenant]}


def test_half_a_cent_is_rounded_the_same_way_on_every_page(office, client_as):
    office.pay("12.125")
    client, pk = client_as(), office.tenant().pk
    assert shown(client.get(f"/spend/tenants/{pk}/"), "spent") == Decimal("12.13")
    assert shown(client.get(f"/statements/2027-01/{pk}/"), "total") == Decimal("12.13")


def test_amsterdam_has_one_day_of_25_hours(office, client_as):
    office.caps("100", timezone="Europe/Amsterdam")
    for hour in range(-1, 26):
        office.now_ms = at("2026-10-24T22:00:00Z") + hour * clock.HOUR_MS
        office.pay("1")
    client, page, query = client_as(), f"/spend/tenants/{office.tenant().pk}/", "?from=2026-10-25&to=2026-10-25"
    response = client.get(page + query)
    assert shown(response, "spent") == 25
    assert list(response.context["hour_chart"].series[0].values) == [10**9] * 25
    [row] = csv_rows(client.get(f"{page}export/{query}").content)
    assert (row["starts_at"], row["ends_at"], row["cost_usd"]) == (
        "2026-10-24T22:00:00Z",
        "2026-10-25T23:00:00Z",
        "25.00",
    )
    answer = office.api("GET", "spend", tenant="acme", first_day="2026-10-25", last_day="2026-10-25")
    assert answer["total"]["cost_usd"] == "25.00"


def test_a_record_sent_five_times_is_booked_once_everywhere(server, tenant):
    def send(url):
        record = {"id": "s", "kind": "llm", "name": "gpt-4o", "cost_usd": "0.25"}
        server.step(tenant, "chat", key=key, url=url, record=[record])

    key = server.agent_key
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(send, [server.url, server.second_url]))
    for _ in range(3):
        send(server.url)
    assert server.session(tenant, "chat")["spent_usd"] == "0.25"
    assert server.manage("GET", "tenants", tenant)["spent_today_usd"] == "0.25"
    with closing(server.sign_in(server.user("viewer", [tenant]))) as client:
        assert shown(client.get("/spend/", follow_redirects=True), "spent") == Decimal("0.25")
        assert exported(client, "/spend/export/?from=") == {Decimal("0.25")}


def test_an_estimate_that_is_replaced_after_folding_leaves_no_trace(office):
    office.check(usd="0.60", id="slow")
    office.at("2027-01-15T12:20:00Z").work()
    office.fold()
    assert list(office.api("GET", "spend")["by"]["basis"]) == ["estimated"]
    for _ in range(2):
        office.record("slow", cost_usd="0.20")
        bases = office.api("GET", "spend")["by"]["basis"]
        assert {basis: each["cost_usd"] for basis, each in bases.items()} == {"reported": "0.20"}
        office.fold()


def test_the_forecast_and_the_change_compare_like_with_like(office):
    office.caps("100")
    for day in ("2026-12-01", "2026-12-20", *(f"2027-01-{n}" for n in (12, 13, 14))):
        office.at(f"{day}T09:00:00Z").pay("7")
    office.at("2026-12-15T09:00:00Z").pay("1")
    office.at("2026-12-15T15:00:00Z").pay("50")
    office.at("2027-01-15T12:00:00Z")
    for tenant in ("", "acme"):
        answer = office.api("GET", "spend", tenant=tenant)
        # $21 so far, and $3 a day for 16.5 days.
        assert (answer["month_end_forecast_usd"], answer["previous_usd"]) == ("70.50", "8.00")


def test_there_is_no_forecast_before_a_full_day(office):
    office.pay("5")
    assert office.api("GET", "spend")["month_end_forecast_usd"] is None


def test_the_page_tells_bases_cache_and_fruitless_calls_apart(office, client_as):
    office.price()
    office.price("search", kind="tool", per_call_usd="0.10")
    office.use(session="dear", input_tokens=1_000_000, cache_read_tokens=750_000)
    office.use("typo", output_tokens=1000)
    office.pay("0.33", estimated=True)
    for number in range(2):
        office.check("tool", "search", args={"q": number})
        office.record(office.last_id, result={"results": []})
    response = client_as("viewer").get("/spend/")
    text = " ".join(re.sub("<[^>]+>", " ", response.text).split())
    for part in (
        "Reported $0.85",
        "Estimated $0.33",
        "Fallback price $0.075",
        "hit rate 75%",
        "without progress $0.20",
    ):
        assert part in text
    assert response.context["sessions"][0].key == "dear"


def test_a_run_that_began_last_night_is_among_todays_costliest(office, client_as):
    for session in ("overnight", "ended yesterday"):
        office.at("2027-01-14T23:00:00Z").use(session=session, record={"cost_usd": "1"})
    office.at("2027-01-15T03:00:00Z").use(session="overnight", record={"cost_usd": "2812"})
    page = client_as("finance").get("/spend/?from=2027-01-15&to=2027-01-15")
    assert [session.key for session in page.context["sessions"]] == ["overnight"]


def test_a_bound_viewer_sees_only_its_own_tenants(office, client_as):
    for name, usd in (("acme", "1"), ("beta", "2"), ("secret", "40")):
        office.pay(usd, f"{name}-model", tenant=name)
    for folded in (False, True):
        for tenants, usd in ((["acme"], 1), (["acme", "beta"], 3)):
            client = client_as("viewer", tenants)
            page = client.get("/spend/", follow=True)
            assert shown(page, "spent") == usd, folded
            others = [client.get(url).text for url in ("/spend/export/", "/statements/?month=2027-01")]
            assert not re.search(r"secret|\$4[03]\.00", page.text + "".join(others))
        office.fold()


def test_pages_make_no_more_queries_as_tenants_grow(office, client_as):
    client, counts = client_as(), []
    for batch in range(2):
        for number in range(1 + 30 * batch):
            office.pay("1", f"model-{number}", tenant=f"t{number}")
        office.fold()
        with CaptureQueriesContext(connection) as queries:
            for url in ("/spend/", "/statements/?month=2027-01", f"/spend/tenants/{office.tenant('t0').pk}/"):
                client.get(url)
        counts.append(len(queries))
    assert counts[1] <= counts[0]


@pytest.mark.parametrize("query", ["from=soon", "from=2027-02-01&to=2027-01-01", "from=0001-01-01", "to=9999-12-31"])
def test_a_bad_range_is_explained(office, client_as, query):
    client = client_as()
    assert list(client.get(f"/spend/?{query}").context["messages"])
    assert client.get(f"/spend/export/?{query}").status_code == 400


def test_caps_are_edited_in_place_and_a_raise_lapses(office, client_as):
    office.pay("20")
    client, page = client_as("finance"), f"/spend/tenants/{office.tenant().pk}/"
    assert "Unknown time zone" in client.post(f"{page}caps/", {"daily_cap_nanos": "5", "timezone": "Mars"}).text
    client.post(f"{page}caps/", {"daily_cap_nanos": "$15", "monthly_cap_nanos": "1,200.50", "timezone": "utc"})
    assert office.api("GET", "tenants/acme")["monthly_cap_usd"] == "1200.50"
    assert "at its cap" in client.get(page).text
    client.post(f"{page}raise/", {"by_nanos": "10", "lasts": "1", "reason": "Launch"})
    assert office.check(session="a", usd="1").verdict == "allow"
    assert office.at("2027-01-15T13:00:00Z").check(session="b", usd="1").verdict == "stop"
    assert AuditEntry.objects.get(action="tenant.raise").reason == "Launch"


@pytest.mark.parametrize("period", ["daily", "monthly"])
def test_the_installations_cap_holds_across_tenants(office, client_as, period):
    office.pay("3", tenant="one")
    office.pay("2", tenant="two")
    client_as("finance").post("/spend/caps/", {f"{period}_cap_nanos": "5", "pool_cap_nanos": "200"})
    assert office.check(tenant="three").rule == f"installation_{period}_cap"
    assert office.api("PUT", "installation")[f"{period}_cap_usd"] is None
    assert office.check(tenant="three").verdict == "allow"
