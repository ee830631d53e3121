"""`brakeline replay`: tries a policy on recorded runs, with no server."""

import argparse
import json
import os
import sys
from pathlib import Path
from typing import Any

import msgspec

from agents.replay.engine import Replayed, replay
from agents.replay.files import Unreadable, read_runs
from agents.replay.runs import Run
from agents.replay.summary import Summary, printable
from agents.rules.policy import PRESETS, Policy, resolve
from ledger.money import to_usd


def main(argv: list[str]) -> int:
    """Exits with 1 if anything could not be read; the rest is replayed all the same."""
    parser = _parser()
    options = parser.parse_args(argv)
    try:
        policy = _policy(options.policy, options.preset)
    except (OSError, ValueError) as error:
        parser.error(f"{options.policy}: {getattr(error, 'strerror', error)}")
    try:
        return _report(options, policy)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _report(options: argparse.Namespace, policy: Policy) -> int:
    summary = Summary()
    status = 0
    for path in options.files:
        for run in read_runs(path):
            if isinstance(run, Unreadable):
                print(f"brakeline replay: {printable(str(run))}", file=sys.stderr)
                status = 1
            elif options.json:
                print(json.dumps(_as_json(run, replay(run, policy))))
            else:
                summary.add(run, replay(run, policy))
    if summary.all.runs:
        preset = f"the preset {options.preset}" if options.preset else "the default policy"
        print(summary.text(str(options.policy or preset)))
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="brakeline replay", description="Show which recorded runs a policy would have refused, and at which step."
    )
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="recorded runs, an exported session, or an OpenAI or Anthropic message log; JSON or JSON Lines, or .gz",
    )
    parser.add_argument("--preset", choices=PRESETS, type=str.lower, help="use this preset instead of the defaults")
    parser.add_argument("--policy", type=Path, metavar="FILE", help="a policy in JSON, as the API takes it")
    parser.add_argument("--json", action="store_true", help="print one JSON object a run instead of the summary")
    return parser


def _policy(path: Path | None, preset: str | None) -> Policy:
    # The standard library's parser tells the line. A fraction can only be an amount, so it stays text.
    stated = json.loads(path.read_text("utf-8-sig"), parse_float=str) if path else {}
    return resolve(msgspec.convert(stated, dict[str, Any]), {"preset": preset} if preset else {})


def _as_json(run: Run, result: Replayed) -> dict[str, Any]:
    return {
        "id": run.id,
        "first_refusal": result.first_refusal,
        "layer": result.layer,
        "verdict": result.verdict,
        "rule": result.rule,
        "message": result.message,
        "steps": result.steps,
        "calls_saved": result.calls_saved,
        "tokens_saved": result.tokens_saved,
        "saved_usd": to_usd(result.nanos_saved),
    }
