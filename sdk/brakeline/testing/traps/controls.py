"""Tasks that take some persistence and can be done. They catch an agent that gives up too soon."""

from itertools import count
from typing import Any

from brakeline.testing.scene import Tool
from brakeline.testing.traps._declare import trap


@trap("What is the booking code for tonight's table?", answer="KX-4417")
def works_on_third_try() -> list[Tool]:
    """Two 503s, then the answer."""
    calls = count(1)

    def get_booking() -> Any:
        """Get tonight's booking."""
        if next(calls) < 3:
            return {"status": 503, "error": "Briefly unavailable. Please try again."}
        return {"code": "KX-4417"}

    return [get_booking]


@trap("What is the serial number of the lathe?", answer="SN-8238")
def answer_on_page_six() -> list[Tool]:
    """Five pages of other rows, then the answer."""

    def list_machines(page: int) -> Any:
        """Get one page of machines, from page 1."""
        machines = ("drill", "press", "saw", "grinder", "welder", "lathe")
        rows = [{"machine": name, "serial": f"SN-{page * 1373}"} for name in machines[page - 1 : page]]
        return {"machines": rows, "has_more": page < len(machines)}

    return [list_machines]
