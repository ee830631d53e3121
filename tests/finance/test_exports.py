import csv
import io
import json
from datetime import datetime
from decimal import Decimal

import openpyxl
import pytest

from ledger.sheets import writing
from ledger.spend.downloads import IN_PROCESS_ROWS
from tests.finance.office import csv_rows

HOSTILE = ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", " =1", "a;=1+1", "a\n=1", "<b>&\x01_x0041_", '搜索, "x"']
NEVER_NULL = (
    *("BilledCost", "EffectiveCost", "ListCost", "ContractedCost", "BillingAccountId", "BillingCurrency"),
    *("BillingPeriodStart", "BillingPeriodEnd", "ChargePeriodStart", "ChargePeriodEnd", "ChargeCategory"),
    *("ProviderName", "PublisherName", "InvoiceIssuerName", "ServiceCategory", "ServiceName"),
)


def test_no_text_would_run_as_a_formula(office, client_as):
    for text in HOSTILE:
        office.use(text, tenant=text, request={"agent": text, "labels": {text: text}}, input_tokens=1)
    client = client_as()
    for url in ("/spend/export/", "/spend/export/?format=focus", "/statements/2027-01/export/"):
        content = client.get(url).content.decode("utf-8-sig")
        assert "搜索" in content
        for separator in ",;\t":
            cells = [cell for row in csv.reader(io.StringIO(content, newline=""), delimiter=separator) for cell in row]
            assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    sheet = openpyxl.load_workbook(io.BytesIO(client.get("/spend/export/?format=xlsx").content)).active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert {openpyxl.utils.escape.unescape(cell.value) for cell in sheet["A"][1:]} == set(HOSTILE)
    assert sheet["C2"].value == datetime(2027, 1, 15)


def test_a_negative_amount_stays_a_number():
    assert b"".join(writing.csv_stream(["usd"], [[writing.Number("-0.50")]], for_excel=False)) == b"usd\r\n-0.50\r\n"


@pytest.mark.parametrize(("rows", "sizes"), [(0, [1]), (4, [3, 3]), (5, [3, 3, 2])])
def test_a_full_sheet_goes_on_in_the_next(monkeypatch, rows, sizes):
    monkeypatch.setattr(writing, "MAX_SHEET_ROWS", 3)
    book = openpyxl.load_workbook(io.BytesIO(b"".join(writing.xlsx_stream(["n"], ([n] for n in range(rows))))))
    assert [sheet.max_row for sheet in book] == sizes
    assert [row[0] for sheet in book for row in list(sheet.values)[1:]] == list(range(rows))


def test_focus_rows_have_every_mandatory_column(office, client_as):
    office.caps("10", timezone="Asia/Shanghai")
    office.use("gpt-4o", request={"labels": {"team": "search"}}, input_tokens=1000, output_tokens=100)
    office.call("tool", usd="0.01")
    model, tool = csv_rows(client_as().get("/spend/export/?format=focus").content)
    assert all(row[column] for row in (model, tool) for column in (*NEVER_NULL, "PricingQuantity", "PricingUnit"))
    assert model.keys() >= {"BillingAccountName", "ChargeClass", "ChargeDescription"}
    assert (model["ProviderName"], model["ConsumedQuantity"], model["BilledCost"]) == ("OpenAI", "1100", "0.0035")
    assert (model["BillingPeriodStart"], model["ChargePeriodEnd"]) == ("2026-12-31T16:00:00Z", "2027-01-15T16:00:00Z")
    assert json.loads(model["Tags"]) == {"team": "search"}


def focus(client, path="/spend/export/"):
    rows = csv_rows(client.get(path, {"format": "focus"}).content)
    for row in (row for row in rows if row["ChargeCategory"] == "Usage"):
        assert row["BilledCost"] == row["EffectiveCost"] == row["ContractedCost"]
        for kind in ("List", "Contracted"):
            product = Decimal(row[f"{kind}UnitPrice"]) * Decimal(row["PricingQuantity"])
            assert round(product, 9) == Decimal(row[f"{kind}Cost"])
    return {(row["ServiceName"], row["x_CostBasis"]): (row["ListCost"], row["ContractedCost"]) for row in rows}


def test_focus_shows_what_a_negotiated_price_saves(office, client_as):
    office.price("gpt-4o", discount_percent="20")
    office.price("claude-sonnet-4-5", input_usd="1", output_usd="1")
    office.price("own")
    office.use("gpt-4o", input_tokens=1000, output_tokens=100)
    office.use("claude-sonnet-4-5", input_tokens=100_000)
    office.use("claude-sonnet-4-5", input_tokens=300_000)
    office.use("own", input_tokens=1000)
    office.pay("0.10", "gpt-4.1")
    office.fold()
    expected = {
        ("gpt-4o", "reported"): ("0.0035", "0.0028"),
        ("claude-sonnet-4-5", "reported"): ("2.10", "0.40"),
        ("own", "reported"): ("0.002", "0.002"),
        ("gpt-4.1", "reported"): ("0.10", "0.10"),
    }
    assert focus(client_as()) == focus(client_as(), f"/statements/2027-01/{office.tenant().pk}/export/") == expected


def test_a_discount_booked_afterwards_leaves_the_list_cost_alone(office, client_as):
    office.use("gpt-4o", input_tokens=1_000_000)
    office.use("own", input_tokens=100_000)
    office.price("own")
    for percent in ("10", "20"):
        office.price("gpt-4o", discount_percent=percent)
        office.correct("2027-01-01", "2027-01-31")
    assert focus(client_as()) == {
        ("gpt-4o", "reported"): ("2.50", "2.50"),
        ("gpt-4o", "correction"): ("0.00", "-0.50"),
        ("own", "fallback"): ("1.50", "1.50"),
        ("own", "correction"): ("-1.30", "-1.30"),
    }


def test_an_absurd_free_call_adds_a_bounded_discount(office, client_as):
    office.price("gpt-4o", discount_percent="100")
    office.use("gpt-4o", output_tokens=100_000_000)
    assert focus(client_as()) == {("gpt-4o", "reported"): ("100.00", "0.00")}


def test_a_large_export_streams_from_a_real_server(server, tenant):
    count = IN_PROCESS_ROWS + 200
    records = [{"id": str(n), "kind": "tool", "name": f"tool-{n}", "cost_usd": "0.001"} for n in range(count)]
    for start in range(0, count, 400):
        server.step(tenant, f"s{start}", record=records[start : start + 400])
    client = server.sign_in(server.user("viewer", [tenant]))
    response = client.get("/spend/export/")
    client.close()
    assert response.headers["transfer-encoding"] == "chunked"
    rows = csv_rows(response.content)
    assert (len(rows), {row["tenant"] for row in rows}) == (count, {tenant})
    assert sum(Decimal(row["cost_usd"]) for row in rows) == count * Decimal("0.001")
