import io
import unicodedata
from datetime import date

import openpyxl
import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection

from ledger import audit
from ledger.errors import Refused
from ledger.models import AuditEntry, Tenant
from ledger.pricing.models import PriceOverride
from ledger.sheets.imports import IMPORTERS
from ledger.sheets.notation import Notation
from ledger.sheets.reading import MAX_FILE_BYTES, MAX_ROWS

pytestmark = pytest.mark.django_db

CLEAN = "tenant,daily_cap_usd,monthly_cap_usd,timezone\nacme,20.50,1200,Europe/Amsterdam\n上海,5,,Asia/Shanghai\n"


def plan(content, what="tenants", **notation):
    return IMPORTERS[what].plan(content.encode() if isinstance(content, str) else content, Notation(**notation))


def result(*arguments, **notation):
    found = plan(*arguments, **notation)
    assert found.errors == []
    return [change.after for change in found.changes]


def workbook(*rows, prepare=lambda sheet: None):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Data")
    for row in rows:
        sheet.append(row)
    prepare(sheet)
    book.save(content)
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").replace("\n", "\r"),
        "sep=;\nName;Daily cap ($);Monthly Cap;Time Zone\nacme;20,50;1.200;europe/amsterdam\n上海;5;;asia/shanghai",
        'Budgets, 2027\n\nTENANT, TZ, Monthly, Daily, Owner\n,,,,\nacme, Europe/Amsterdam, "$1,200", $20.50, Ops\n'
        "上海, Asia/Shanghai, no cap, 5 USD\nTotal,,1200,25.50\n",
        "```csv\n" + CLEAN.replace("zone\n", "zone\n,$,(USD),\n") + "```",
        CLEAN.replace("zone\n", "zone\n-,USD,–,-\n"),
        workbook(
            ["Budgets"],
            [],
            [None, "Tenant", "Daily cap", "Monthly cap", "Time zone"],
            [None, "acme", 20.499999999999996, 1200, "Europe/Amsterdam"],
            [None, "上海", "5", None, "Asia/Shanghai"],
        ),
    ],
    ids=["windows", "tabs", "german", "by hand", "fenced, with units", "dashes for units", "workbook"],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(content):
    assert result(content) == result(CLEAN)
    assert [row["monthly_cap_usd"] for row in result(CLEAN)] == ["1200.00", None]


@pytest.mark.parametrize(
    "day",
    ["2027-03-14", "14/03/2027", "3/14/27", "14.03.2027", "14 Mar 2027", "March 14th, 2027", "2027年3月14日", "46460"],
)
def test_dates_are_read_in_any_plain_spelling(day):
    assert result(f"model;input;output;from\nm;1;2;{day}", "prices")[0]["starts_on"] == "2027-03-14"


def test_what_could_be_read_two_ways_is_an_error_until_something_settles_it():
    content = "model;input;output;from\nm;1.250;2;01/02/2027\n"
    assert [(error.row, error.column) for error in plan(content, "prices").errors] == [
        (2, "starts_on"),
        (2, "input_usd"),
    ]
    stated = result(content, "prices", decimal_mark=".", date_order="dmy")[0]
    assert (stated["input_usd"], stated["starts_on"]) == ("1.25", "2027-02-01")
    assert result(content + "n;0.5;2;13/02/2027", "prices")[0] == stated


def test_a_workbooks_percentages_dates_and_merged_cells_mean_what_they_show():
    def prepare(sheet):
        sheet["C2"].number_format = "0%"
        sheet.merge_cells("B2:B3")

    rows = ["Model", "Provider", "Discount", "From"], ["a", "azure", 0.15, date(2027, 1, 2)], ["b", None, "5%"]
    assert result(workbook(*rows, prepare=prepare), "prices") == [
        {"name": "a", "provider": "azure", "starts_on": "2027-01-02", "discount_percent": "15"},
        {"name": "b", "provider": "azure", "discount_percent": "5"},
    ]


def test_a_formula_without_a_result_is_not_taken_for_an_empty_cell():
    [error] = plan(workbook(["tenant", "daily", "monthly"], ["acme", 5, "=B2*30"])).errors
    assert (error.row, error.column) == (2, "monthly_cap_usd")


def test_a_cell_formatted_as_euros_is_not_taken_for_dollars():
    def prepare(sheet):
        sheet["B2"].number_format, sheet["C2"].number_format = "[$$-409]#,##0.00", "#,##0.00 [$€-407]"

    [error] = plan(workbook(["tenant", "daily", "monthly"], ["acme", 5, 100], prepare=prepare)).errors
    assert str(error) == "Row 2, monthly_cap_usd: “100 €” is not in US dollars."


@pytest.mark.parametrize("row", ["ACME,5", "ａｃｍｅ,5", "ac\u200bme,5", "Prepared by Finance", "new,5\nNew,5"])
def test_a_lookalike_or_a_footnote_does_not_become_a_tenant(row):
    Tenant.objects.create(name="acme")
    assert [error.column for error in plan(f"tenant,daily\n{row}").errors] == ["tenant"]


@pytest.mark.parametrize(("stored", "saved"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_name_the_same_tenant_however_they_are_encoded(stored, saved):
    tenant = Tenant.objects.create(name=unicodedata.normalize(stored, "Müller"))
    [change] = plan(f"tenant,daily\n{unicodedata.normalize(saved, 'Müller')},5").changes
    assert (change.action, change.after["tenant"]) == ("changed", tenant.name)


@pytest.mark.parametrize(("what", "header"), [("tenants", "tenant,daily"), ("prices", "name,per call")])
def test_many_rows_are_added_and_changed_in_a_few_queries(what, header, django_assert_max_num_queries):
    for usd in (1, 2):
        content = header + "".join(f"\nname-{number},{usd}" for number in range(100))
        with django_assert_max_num_queries(20):
            IMPORTERS[what].apply(plan(content, what), "tests")
        assert {change.action for change in plan(content, what).changes} == {"unchanged"}
    assert AuditEntry.objects.count() == 200


@pytest.mark.parametrize(("what", "header"), [("tenants", "tenant,daily"), ("prices", "name,per call")])
def test_rows_are_described_before_the_write_lock_is_taken(what, header, monkeypatch):
    found, depths, encoded = plan(f"{header}\na,1\nb,2", what), set(), audit.encoded
    monkeypatch.setattr(audit, "encoded", lambda values: depths.add(len(connection.atomic_blocks)) or encoded(values))
    IMPORTERS[what].apply(found, "tests")
    assert depths == {len(connection.atomic_blocks)}


def test_a_price_set_while_an_import_is_prepared_is_replaced_and_audited(monkeypatch):
    found, encoded = plan("name,per call\nsearch,2", "prices"), audit.encoded

    def interrupted(values):
        monkeypatch.undo()
        IMPORTERS["prices"].apply(plan("name,per call\nsearch,1", "prices"), "other")
        return encoded(values)

    monkeypatch.setattr(audit, "encoded", interrupted)
    IMPORTERS["prices"].apply(found, "tests")
    entry = AuditEntry.objects.get(actor="tests")
    assert (entry.before["per_call_usd"], entry.after["per_call_usd"]) == ("1", "2")
    assert PriceOverride.objects.get().rates == {"per_call_usd": "2"}


def test_every_bad_row_is_named_and_nothing_is_imported():
    found = plan("tenant,daily,timezone\ngood,1,UTC\n\nb,-5,UTC\nc,€3,UTC\nd,1,Mars\n,1,UTC\ngood,2,UTC\ne,none,UTC")
    assert [error.row for error in found.errors] == [4, 5, 6, 7, 8, 9]
    with pytest.raises(Refused, match="Row 4"):
        IMPORTERS["tenants"].apply(found, "tests")
    assert not Tenant.objects.exists()


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "No header"),
        ("tenant,daily\n", "no rows"),
        ("tenant,daily\ncaf\xe9,1".encode("cp1252"), "Line 2 is not UTF-8"),
        ("tenant,name,daily\na,b,1", "both mean"),
        ("tenant,daily\nacme,1,200", "more cells"),
        ("tenant,daily (€),monthly\nacme,1,2", "not in US dollars"),
        ("tenant,daily,Monthly EUR\nacme,1,2", "not in US dollars"),
        (b"PK\x03\x04 broken", "not an .xlsx"),
        (b"x" * (MAX_FILE_BYTES + 1), "over 1 MiB"),
        ("tenant,daily\n" + "a,1\n" * (MAX_ROWS + 1), "over 5,000 rows"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 22 else "",
)
def test_a_file_that_cannot_be_read_says_why(content, said):
    with pytest.raises(Refused, match=said):
        plan(content)


def test_the_console_previews_then_imports_and_keeps_what_the_file_leaves_out(office, client_as):
    office.caps("1", "300", "Asia/Tokyo")
    client = client_as("finance")
    preview = client.post("/spend/import/", {"file": SimpleUploadedFile("t.csv", b"tenant,daily\nacme,7\n<b>,8")})
    assert "1 changed, 1 new" in preview.text
    assert "&lt;b&gt;" in preview.text
    assert Tenant.objects.count() == 1
    for _ in range(2):
        client.post("/spend/import/", {"content": preview.context["content"], "apply": ""})
    saved = office.api("GET", "tenants/acme")
    assert (saved["daily_cap_usd"], saved["monthly_cap_usd"], saved["timezone"]) == ("7.00", "300.00", "Asia/Tokyo")
    assert AuditEntry.objects.filter(actor=client.user.username).count() == 2


def test_imported_prices_are_charged(office):
    IMPORTERS["prices"].apply(plan("Name,Input,Output,Per call\nown,0.20,0.80,\nsearch,,,0.005", "prices"), "tests")
    assert office.cost("own", input_tokens=1_000_000) == "0.20"
    office.check("tool", "search")
    assert office.money() == ("0.00", "0.005")


def test_both_previews_show_a_rate_that_the_file_removes(client_as, tmp_path, capsys):
    IMPORTERS["prices"].apply(plan("name,input,output,cache read\nours,2,8,0.5", "prices"), "test")
    (file := tmp_path / "prices.csv").write_text("name,input,output\nours,3,8")
    page = client_as().post("/prices/import/", {"file": SimpleUploadedFile(file.name, file.read_bytes())})
    ((_, cells),) = page.context["rows"]
    assert dict(zip(page.context["headings"], cells, strict=True))["cache_read_usd"] == ("0.5", None, True)
    call_command("import", "prices", file)
    line = "changed: name=ours input_usd=3 (was 2) output_usd=8 cache_read_usd=none (was 0.5)"
    assert capsys.readouterr().out.splitlines()[0] == line


def test_the_command_imports_a_name_that_the_terminal_cannot_show(new_server, tmp_path):
    (file := tmp_path / "tenants.csv").write_text(CLEAN, encoding="utf-8")
    server = new_server(PYTHONIOENCODING="ascii")
    assert r"tenant=\u4e0a\u6d77 " in server.run("import", "tenants", file, "--apply").stdout
    assert server.manage("GET", "tenants", "上海")["daily_cap_usd"] == "5.00"
