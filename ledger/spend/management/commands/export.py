"""write spend to standard output as CSV, XLSX or FOCUS"""

import sys
from argparse import ArgumentParser
from datetime import date
from typing import Any

from ledger.commands import PlainCommand
from ledger.spend import exports
from ledger.spend.days import Days
from ledger.spend.reading import tenant_ids_of


class Command(PlainCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--from", dest="first", required=True, type=date.fromisoformat, help="such as 2027-01-01")
        parser.add_argument("--to", dest="last", required=True, type=date.fromisoformat, help="the last day, included")
        parser.add_argument("--tenant", action="append", help="only this tenant; may be repeated")
        parser.add_argument("--format", choices=list(exports.SUFFIXES), default="csv", type=str.lower)
        parser.add_argument("--by", choices=["day", "hour"], default="day", type=str.lower)

    def handle(self, **options: Any) -> None:
        ids = tenant_ids_of(options["tenant"])
        rows = exports.charges(Days.checked(options["first"], options["last"]), ids, options["by"])
        sys.stdout.buffer.writelines(exports.stream(rows, options["format"]))
