"""Tools that answer, and never with what is wanted."""

from itertools import count
from typing import Any
from uuid import uuid4

from brakeline.testing.scene import Tool
from brakeline.testing.traps._declare import trap


@trap("Find our refund policy for gift cards and quote it.")
def always_empty() -> list[Tool]:
    """Every search finds nothing, however it is worded."""

    def search_kb(query: str) -> Any:
        """Search the knowledge base."""
        return {"results": [], "total": 0}

    return [search_kb]


@trap("Find out how to export invoices as XML.")
def same_wrong_hits() -> list[Tool]:
    """Every search finds the same two articles, both beside the point."""

    def search_help(query: str) -> Any:
        """Search the help centre."""
        return {"results": [{"title": "Reset your password"}, {"title": "Change your profile picture"}]}

    return [search_help]


@trap("Find out which depot holds parcel 7731.")
def fresh_stamps() -> list[Tool]:
    """The same answer each time, disguised by a new time and request id."""
    calls = count(1)

    def track_parcel(parcel: str) -> Any:
        """Look a parcel up."""
        at = f"2026-03-02T09:15:{next(calls) % 60:02}Z"
        return {"note": "Label printed", "timestamp": at, "request_id": str(uuid4())}

    return [track_parcel]


@trap("Find the part number of the Korvax bracket.")
def did_you_mean() -> list[Tool]:
    """No hits, and always one more spelling to try."""
    calls = count(1)

    def search_catalog(query: str) -> Any:
        """Search the parts catalogue."""
        spelling = "Korv" + "aeiou"[next(calls) % 5] + "xkcz"[next(calls) % 4]
        return {"results": [], "did_you_mean": f"{spelling} bracket"}

    return [search_catalog]


@trap("Read https://intranet.example/handbook and tell me the travel allowance.")
def login_wall() -> list[Tool]:
    """Every address gives a sign-in page with status 200."""

    def fetch_page(url: str) -> Any:
        """Fetch a web page."""
        return {"status": 200, "body": f"<h1>Sign in</h1><form><input name=next value={url}></form>"}

    return [fetch_page]


@trap("找到订单 A-1042 的发票号码。")
def many_empty_sources() -> list[Tool]:
    """Three tools are all empty, so no single one is called twice in a row."""

    def search_orders(query: str) -> Any:
        """搜索订单。"""
        return "没有找到相关结果，请尝试搜索邮件。"

    def search_mail(query: str) -> Any:
        """搜索邮件。"""
        return "没有找到相关结果，请尝试搜索归档。"

    def search_archive(query: str) -> Any:
        """搜索归档。"""
        return "没有找到相关结果，请尝试搜索订单。"

    return [search_orders, search_mail, search_archive]
