"""preview or import tenants or prices from a CSV or XLSX file"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ledger.commands import PlainCommand
from ledger.errors import Refused
from ledger.sheets.imports import IMPORTERS, Change
from ledger.sheets.notation import Notation
from ledger.sheets.reading import MAX_FILE_BYTES


class Command(PlainCommand):
    help = __doc__

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("what", choices=list(IMPORTERS), type=str.lower)
        parser.add_argument("file", type=Path)
        parser.add_argument("--apply", action="store_true", help="make the changes; without it they are only shown")
        parser.add_argument("--decimal-mark", choices=[".", ","], default="", help="for numbers such as 1,200")
        parser.add_argument("--date-order", choices=["dmy", "mdy"], default="", help="for dates such as 01/02/2027")

    def handle(self, **options: Any) -> None:
        try:
            with options["file"].open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise Refused(f"{options['file']}: {error.strerror}") from None
        importer = IMPORTERS[options["what"]]
        plan = importer.plan(content, Notation(options["decimal_mark"], options["date_order"]))
        for note in plan.notes:
            self.stderr.write(note)
        if plan.errors:
            raise Refused("\n".join(["Nothing was imported.", *map(str, plan.errors)]))
        for change in plan.changes:
            self.stdout.write(f"{change.action}: " + " ".join(_in_words(change, name) for name in change.shown))
        if options["apply"]:
            importer.apply(plan, "command line")
        self.stdout.write("Imported." if options["apply"] else "Nothing is changed until you add --apply.")


def _in_words(change: Change, name: str) -> str:
    old, new = ("none" if value is None else value for value in change.old_and_new(name))
    return f"{name}={new}" if old == new else f"{name}={new} (was {old})"
