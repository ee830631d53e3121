"""`python -m brakeline.testing`: compares agents, models or prompts on the traps."""

import argparse
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, redirect_stdout
from functools import partial
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import httpx
import msgspec

from brakeline.testing.chat import chat_agent
from brakeline.testing.report import Results, as_json, as_table
from brakeline.testing.server import ServerUnavailable, ThrowawayServer
from brakeline.testing.trap import MAX_CALLS, TIMEOUT_S, Agent
from brakeline.testing.traps import CONTROLS, TRAPS, find_trap


def main(argv: list[str]) -> int:
    """Exits with 1 if any run did not pass, and with 2 if the comparison could not be made."""
    parser = _parser()
    options = parser.parse_args(argv)
    if options.list:
        print("\n".join(f"{each.name:<24}{each.summary}" for each in (TRAPS | CONTROLS).values()))
        return 0
    if not (options.agent or options.model):
        parser.error("name at least one --agent or --model")
    try:
        # What an agent prints must not end up in the report.
        with redirect_stdout(sys.stderr):
            results = _compare(options)
    except (ValueError, OSError, ServerUnavailable) as error:
        parser.exit(2, f"{parser.prog}: {error}\n")
    print(as_json(results) if options.json else as_table(results))
    return 0 if all(each.passed for outcomes in results.values() for each in outcomes) else 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "python -m brakeline.testing",
        description="Runs every combination of agent, model and prompt on the traps. Calls to real models cost money.",
    )
    add = parser.add_argument
    add("--agent", action="append", metavar="MODULE:FUNCTION", help="your agent; by default a plain tool loop")
    add("--model", action="append", help="a model's name; your agent gets it as model=")
    add("--prompt", action="append", type=Path, metavar="FILE", help="a system prompt; your agent gets it as prompt=")
    add("--base-url", help="the Chat Completions API of the plain loop (default: OPENAI_BASE_URL, or OpenAI's)")
    add("--trap", action="append", metavar="NAME", help="only this trap or control")
    add("--brakeline", action="store_true", help="guard the runs with a throw-away server; needs brakeline[server]")
    add("--policy", type=Path, metavar="FILE", help="a policy in JSON, as the API takes it; implies --brakeline")
    add("--repeat", type=_positive, default=1, metavar="N", help="runs of each trap (default: %(default)s)")
    add("--max-calls", type=_positive, default=MAX_CALLS, metavar="N", help="more is a runaway (default: %(default)s)")
    add("--timeout", type=_positive, default=TIMEOUT_S, metavar="SECONDS", help="for one run (default: %(default)d)")
    add("--json", action="store_true", help="print JSON instead of the table")
    add("--list", action="store_true", help="list the traps and controls")
    return parser


def _positive(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= 10**6):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 1,000,000")
    return int(text)


def _compare(options: argparse.Namespace) -> Results:
    traps = [find_trap(name) for name in options.trap or TRAPS | CONTROLS]
    policy = options.policy and _read(options.policy, partial(msgspec.json.decode, type=dict[str, Any]))
    with ExitStack() as stack:
        contenders = dict(_contenders(options, stack))
        server = stack.enter_context(ThrowawayServer()) if options.brakeline or options.policy else None
        results: Results = {name: [] for name in contenders}
        for trap, name, _ in product(traps, contenders, range(options.repeat)):
            session = server.session(policy) if server else None
            outcome = trap.run(
                contenders[name], session=session, max_calls=options.max_calls, timeout_s=options.timeout
            )
            if outcome.error and not outcome.attempts and not results[name]:
                raise ValueError(f"{name} cannot start. {type(outcome.error).__name__}: {outcome.error}")
            results[name].append(outcome)
            if sys.stderr.isatty():
                print(f"{name}: {outcome}", file=sys.stderr)
    return results


def _contenders(options: argparse.Namespace, stack: ExitStack) -> Iterator[tuple[str, Agent]]:
    agents = {name: _load(name) for name in options.agent or ()} or {"": _plain_loop(options.base_url, stack)}
    models = {name: {"model": name} for name in options.model or ()} or {"": {}}
    prompts = {str(path): {"prompt": _read(path, str.strip)} for path in options.prompt or ()} or {"": {}}
    for agent, model, prompt in product(agents, models, prompts):
        name = " + ".join(filter(None, (agent, model, prompt)))
        yield name, partial(agents[agent], **models[model], **prompts[prompt])


def _plain_loop(base_url: str | None, stack: ExitStack) -> Callable[..., Any]:
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    base_url = base_url or os.environ.get("OPENAI_BASE_URL")
    if not (key or base_url):
        raise ValueError("Set OPENAI_API_KEY, or give --base-url for another provider or a local model.")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    http = httpx.Client(base_url=base_url or "https://api.openai.com/v1", headers=headers, timeout=TIMEOUT_S)
    return partial(chat_agent, stack.enter_context(http))


def _load(name: str) -> Any:
    try:
        return resolve_name(name.replace(".py:", ":").replace("/", "."))
    except (ImportError, AttributeError, ValueError) as error:
        raise ValueError(f"Cannot load the agent {name}, which should be MODULE:FUNCTION: {error}") from None


def _read(path: Path, parse: Callable[[str], Any]) -> Any:
    try:
        return parse(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except msgspec.DecodeError as error:
        raise ValueError(f"{path}: {error}") from None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
