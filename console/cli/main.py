"""Parses the command line. Each command imports what it needs when it runs, so that the others start quickly."""

import argparse
import ast
import io
import os
import sys
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name

from console.environment import BadSetting
from ledger.errors import Refused

SERVER_ROOT = Path(__file__).resolve().parents[2]


def _number(low: int, high: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and low <= int(text) <= high):
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {low} to {high}")
        return int(text)

    return parse


def _app_commands() -> dict[str, Path]:
    """The Django management commands of our own apps are commands of `brakeline` too."""
    return {
        path.stem.replace("_", "-"): path
        for root in ("ledger", "agents", "console")
        for path in sorted((SERVER_ROOT / root).glob("**/management/commands/[!_]*.py"))
    }


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "brakeline",
        description="Stops runaway AI agents before the next call is paid for.",
        epilog="State lives in BRAKELINE_DATA_DIR, by default this user's data folder.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(
        group: "argparse._SubParsersAction[argparse.ArgumentParser]", name: str, run: str, summary: str
    ) -> argparse.ArgumentParser:
        command = group.add_parser(name, help=summary, description=summary)
        command.set_defaults(run=f"console.cli.{run}")
        return command

    for command in (
        add(commands, "serve", "serve:serve", "migrate the database, then serve the console and the API"),
        add(commands, "demo", "serve:demo", "serve with scripted agents, in a data folder of its own"),
    ):
        command.add_argument("--host", default="127.0.0.1", help="address to listen on (default: %(default)s)")
        command.add_argument("--port", type=_number(0, 65535), default=8000, help="default: 8000; 0 picks a free one")
    worker = add(commands, "worker", "background:worker", "run a Celery worker (with PostgreSQL and Redis)")
    worker.add_argument("--threads", type=_number(1, 256), default=8, help="tasks at once (default: %(default)s)")
    add(commands, "beat", "background:beat", "queue the periodic tasks (with PostgreSQL and Redis)")
    probe = add(commands, "probe", "probe:probe", "exit 0 if this data folder's web, worker or beat is healthy")
    probe.add_argument("process", choices=("web", "worker", "beat"))

    keys = commands.add_parser("key", help="make an API key").add_subparsers(metavar="ACTION", required=True)
    key = add(keys, "create", "access:create_key", "make an API key and print it")
    key.add_argument("--role", required=True, type=str.lower, choices=("agent", "admin", "metrics"))
    key.add_argument("--tenant", help="bind the key to this tenant")
    key.add_argument("--name", default="", help="what the key is for")

    users = commands.add_parser("user", help="add a person, or print a sign-in link").add_subparsers(
        metavar="ACTION", required=True
    )
    user = add(users, "create", "access:create_user", "add a person")
    user.add_argument("name")
    user.add_argument("--role", required=True, type=str.lower, choices=("admin", "operator", "finance", "viewer"))
    user.add_argument("--tenant", action="append", default=[], help="bind the person to this tenant; may be repeated")
    user.add_argument("--password-stdin", action="store_true", help="read the password; otherwise a link is printed")
    link = add(users, "link", "access:print_link", "print a one-time link that sets a person's password")
    link.add_argument("name", nargs="?", help="without a name, the link makes a new admin")

    backup = add(commands, "backup", "backup:backup", "write a backup, also while the server runs")
    backup.add_argument("file", help="a new file, or - for standard output")
    restore = add(commands, "restore", "backup:restore", "put a backup into this installation, on either database")
    restore.add_argument("file", help="a backup, or - for standard input")
    restore.add_argument("--replace", action="store_true", help="discard all the data that this installation has")

    # These parse their own arguments, and are listed here for the help alone.
    commands.add_parser("verify", help="check that counters, rollups and steps agree")
    commands.add_parser("replay", help="try a policy on recorded runs; needs no server")
    for name, path in _app_commands().items():
        summary = ast.get_docstring(ast.parse(path.read_bytes())) or ""
        commands.add_parser(name, help=summary.partition("\n")[0].replace("%", "%%"))
    commands.add_parser("manage", help="run one of Django's management commands")
    return parser


def _run(argv: list[str]) -> int:
    name, *rest = argv or ["--help"]
    if name == "replay":
        return int(resolve_name("agents.replay.command:main")(rest))
    if name in ("verify", "manage") or name in _app_commands():
        resolve_name("console.cli.startup:prepare")(migrate=name != "manage" and {"-h", "--help"}.isdisjoint(rest))
        if name == "verify":
            return int(resolve_name("agents.verify:main")(rest))
        command = rest if name == "manage" else [name.replace("-", "_"), *rest]
        resolve_name("django.core.management:execute_from_command_line")(["brakeline", *command])
        return 0
    options = vars(_parser().parse_args([name, *rest]))
    del options["version"]
    resolve_name(options.pop("run"))(**options)
    return 0


def main(argv: list[str]) -> int:
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    if isinstance(sys.stdout, io.TextIOWrapper):
        # As on stderr, a name that the terminal's encoding lacks is escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return _run(argv)
    except (BadSetting, Refused) as error:
        print(f"brakeline: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
