"""A finance user's month, in a real browser."""

from datetime import UTC, datetime
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from ledger.spend.days import month_before
from tests.console.axe import assert_accessible
from tests.finance import mocks
from tests.finance.office import csv_rows

MARKUP = '<img src=x class="injected"><script>throw 1</script>'
PHONE = {"width": 375, "height": 740}


def utc_today():
    return datetime.now(UTC).date()


def report(server, tenant, name, agent="bot", labels=None, **record):
    record = {"id": "s", "kind": "llm", "name": name, **record}
    server.step(tenant, name, agent=agent, labels=labels or {}, record=[record])


def save(page, said, button="Save"):
    page.locator("#dialog").get_by_role("button", name=button).click()
    expect(page.locator("#toasts")).to_contain_text(said)


@pytest.mark.parametrize("looks", [{"color_scheme": "light"}, {"color_scheme": "dark", "viewport": PHONE}], ids=str)
def test_every_page_is_accessible_fits_the_screen_and_shows_markup_as_text(embedded_server, open_page, tenant, looks):
    name, model = f"{tenant}{MARKUP}", f"{MARKUP}{tenant}"
    labels = {MARKUP: MARKUP, "release": "1"}
    report(embedded_server, name, model, MARKUP, labels, provider=MARKUP, usage={"input_tokens": 10**6})
    embedded_server.manage("POST", "prices", name=f"{model}2", kind="tool", per_call_usd="1", note=MARKUP)
    page = open_page(embedded_server, f"/spend/?q={tenant}", role="finance", **looks)

    def check(text):
        expect(page.locator("main")).to_contain_text(text)
        assert page.locator(".injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        assert_accessible(page)

    check(name)
    page.locator("#tenants").get_by_role("link", name=name).click()
    check("Costliest sessions")
    page.get_by_role("link", name="Statement", exact=True).click()
    check("This is not a provider's invoice")
    for path, text in (
        (f"/statements/?month={utc_today():%Y-%m}&q={tenant}", name),
        (f"/prices/?q={tenant}", f"{model}2"),
        ("/prices/list/?q=gpt-4o-mini", "gpt-4o-mini"),
    ):
        page.goto(path)
        check(text)


def test_caps_are_edited_and_raised_in_place(embedded_server, open_page, tenant):
    server = embedded_server
    report(server, tenant, "gpt-4o", cost_usd="20")
    page = open_page(server, f"/spend/?q={tenant}", role="finance")
    page.get_by_role("button", name=f"Edit the caps of {tenant}").click()
    page.get_by_label("Monthly cap").fill("1.200")
    page.get_by_role("button", name="Save").click()
    expect(page.locator("#dialog")).to_contain_text("could mean 1200 or 1.20")
    assert_accessible(page)
    page.get_by_label("Monthly cap").fill("$1,200")
    page.locator("#dialog").get_by_label("Daily cap").fill(" 19.5 ")
    save(page, "Saved the caps")
    row = page.locator("#tenants").get_by_role("row", name=tenant)
    for text in ("of $19.50", "of $1,200.00", "At its cap"):
        expect(row).to_contain_text(text)

    def verdict(step):
        return server.step(tenant, "next", check={"id": step, "kind": "tool", "name": "search"})["verdict"]

    row.get_by_role("link").click()
    page.get_by_role("button", name="Raise for a while").click()
    page.get_by_label("Raise by").fill("5")
    save(page, "Raised the caps")
    expect(page.locator("main")).to_contain_text("of $24.50")
    assert verdict("raised") == "allow"
    page.get_by_role("button", name="End it now").click()
    expect(page.locator("main")).to_contain_text("This tenant is at its cap")
    assert verdict("ended") == "stop"


def test_an_unpriced_model_is_priced_corrected_exported_and_printed(embedded_server, open_page, tenant):
    model = f"{tenant}-llama"
    report(embedded_server, tenant, model, usage={"input_tokens": 10**6})
    page = open_page(embedded_server, "/prices/", role="finance")
    page.get_by_role("row", name=model).get_by_role("button", name="Set a price").click()
    page.get_by_label("Input", exact=True).fill("2")
    page.get_by_label("Output", exact=True).fill("10")
    assert_accessible(page)
    save(page, "Saved")
    page.get_by_role("link", name=f"Correct booked calls to {model}").click()
    page.get_by_label("Reason").fill(MARKUP)
    page.get_by_role("button", name="Preview").click()
    expect(page.get_by_role("row", name=tenant)).to_contain_text("$15.00$2.00-$13.00")
    assert_accessible(page)
    page.get_by_role("button", name="Book -$13.00").click()
    expect(page.get_by_role("row", name=tenant)).to_contain_text(MARKUP)

    page = open_page(embedded_server, "/spend/", role="finance", tenants=[tenant])
    expect(page.locator("#spent")).to_have_text("$2.00")
    page.get_by_role("button", name="Export").click()
    page.get_by_label("Format").select_option("csv")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    assert sum(Decimal(row["cost_usd"]) for row in csv_rows(download.value.path().read_bytes())) == 2
    page.get_by_role("button", name="Close").last.click()

    page.get_by_role("link", name="Statement", exact=True).click()
    expect(page.locator("#total")).to_have_text("$2.00")
    page.emulate_media(media="print")
    expect(page.get_by_role("table")).to_be_visible()
    expect(page.get_by_role("button")).to_have_count(0)
    expect(page.get_by_role("navigation")).to_have_count(0)


def test_tenants_are_imported_and_a_month_is_closed(embedded_server, open_page, tenant):
    page = open_page(embedded_server, "/spend/import/", role="finance")

    def preview(zone):
        content = f"Budgets\r\n\r\nTenant;Daily cap;Time zone\r\n{tenant};1.200,50;{zone}\r\n".encode()
        page.get_by_label("File", exact=True).set_input_files({"name": "a.csv", "mimeType": "", "buffer": content})
        page.get_by_role("button", name="Preview").click()

    preview(MARKUP.replace(";", ""))
    expect(page.get_by_role("row", name="Unknown time zone")).to_contain_text("4timezone")
    assert_accessible(page)
    preview("utc")
    expect(page.get_by_role("row", name=tenant)).to_contain_text("1200.50")
    assert_accessible(page)
    assert embedded_server.api("GET", "tenants", tenant).status_code == 404
    page.get_by_role("button", name="Import 1 row").click()
    expect(page.locator("#toasts")).to_contain_text("Imported 1 row")

    month = month_before(f"{utc_today():%Y-%m}")
    page.goto(f"/statements/?month={month}&q={tenant}")
    page.get_by_role("link", name=tenant).click()
    page.get_by_role("button", name="Close", exact=True).click()
    page.get_by_role("button", name="Close it").click()
    expect(page.locator(".facts").first).to_contain_text("Closed")
    assert embedded_server.manage("GET", "tenants", tenant, "statements", month)["closed"]


def test_a_gap_appears_by_itself_once_a_key_is_entered(new_server, open_page):
    mock = mocks.Providers(utc_today)
    mock.results["completions", str(utc_today())] = [mocks.openai_usage(10**6), mocks.openai_usage(1, model=MARKUP)]
    with mocks.serving(mock) as url:
        page = open_page(new_server(BRAKELINE_OPENAI_URL=url), "/reconciliation/", role="finance")
        page.get_by_role("button", name="Enter a key").click()
        page.get_by_label("Admin key").fill(mocks.ADMIN_KEY)
        save(page, "Saved the key")
        expect(page.get_by_role("row", name="gpt-4o")).to_contain_text("$2.50$0.00")
    expect(page.get_by_role("rowheader", name=MARKUP)).to_be_visible()
    assert_accessible(page)
