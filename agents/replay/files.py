"""Reads runs from a file: JSON Lines or one JSON document, plain or gzipped."""

import gzip
import json
import zlib
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from io import BytesIO
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from agents.replay.messages import Message, Transcript
from agents.replay.runs import Run

_EXPECTED = "expected a run with `steps`, a conversation with `messages`, or a message"


class Unreadable(NamedTuple):
    path: Path
    line: int | None
    cause: str

    def __str__(self) -> str:
        return f"{self.path}{'' if self.line is None else f':{self.line}'}: {self.cause}"


def read_runs(path: Path) -> Iterator[Run | Unreadable]:
    """Everything in the file, in order. A bad line costs only itself."""
    loose = Transcript()
    has_messages = found = False
    for line, value in _values(path):
        found = True
        if isinstance(value, Unreadable):
            yield value
            continue
        many = isinstance(value, list) and bool(value) and not _is_message(value[0])
        for place, item in enumerate(value if many else [value], 1):
            try:
                if _is_message(item):
                    _add(loose, item)
                    has_messages = True
                else:
                    yield _run(item, f"{path.name}:{line}" + (f"#{place}" if many else ""))
            except (ValueError, RecursionError) as error:
                yield Unreadable(path, line, f"item {place}: {error}" if many else str(error))
    if has_messages:
        yield Run(id=path.name, steps=loose.steps)
    if not found:
        yield Unreadable(path, None, "the file is empty")


def _values(path: Path) -> Iterator[tuple[int, Any]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as file:
            lines = _filled_lines(file, 1)
            for number, text in islice(lines, 1):
                value = _parse(path, number, text)
                if isinstance(value, Unreadable):
                    rest = file.read()
                    if _is_one_document(text, rest):
                        value = _parse(path, number, text + rest)
                    else:
                        lines = _filled_lines(BytesIO(rest), number + 1)
                yield number, value
            for number, text in lines:
                yield number, _parse(path, number, text)
    except (OSError, EOFError, zlib.error) as error:
        yield 0, Unreadable(path, None, getattr(error, "strerror", None) or str(error))


def _filled_lines(lines: Iterable[bytes], first: int) -> Iterator[tuple[int, bytes]]:
    return ((number, text) for number, text in enumerate(lines, first) if text.strip())


def _is_one_document(first_line: bytes, rest: bytes) -> bool:
    """Tells a document that is spread over many lines from JSON Lines whose first line is broken."""
    second_line = rest.lstrip().partition(b"\n")[0].rstrip()
    is_record = second_line.startswith(b"{") and second_line.endswith(b"}")
    return first_line.strip(BOM_UTF8 + b" \t").startswith(b"[") or not is_record


def _parse(path: Path, line: int, text: bytes) -> Any:
    try:
        # The standard library's parser takes half a surrogate pair, and tells the line.
        return json.loads(text.decode("utf-8-sig").rstrip())
    except json.JSONDecodeError as error:
        return Unreadable(path, line + error.lineno - 1, f"not JSON: {error.msg} (column {error.colno})")
    except UnicodeDecodeError as error:
        return Unreadable(path, line + text.count(b"\n", 0, error.start), "not UTF-8 text; save the file as UTF-8")
    except RecursionError:
        return Unreadable(path, line, "nested too deeply")
    except ValueError as error:
        return Unreadable(path, line, f"not JSON: {error}")


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or "type" in value) and not {"steps", "messages"} & value.keys()


def _run(value: Any, default_id: str) -> Run:
    if isinstance(value, list):
        value = {"messages": value}
    if not isinstance(value, dict):
        raise ValueError(_EXPECTED)
    if "steps" not in value:
        parts = [value[key] for key in ("messages", "input", "output") if isinstance(value.get(key), list)]
        if not parts:
            raise ValueError(_EXPECTED)
        transcript = Transcript()
        for place, message in enumerate(chain(*parts), 1):
            try:
                _add(transcript, message)
            except ValueError as error:
                raise ValueError(f"message {place}: {error}") from None
        run = msgspec.convert({"id": default_id, **value, "steps": []}, Run)
        run.steps = transcript.steps
        return run
    return msgspec.convert({"id": default_id, **value}, Run, strict=False)


def _add(transcript: Transcript, value: Any) -> None:
    # Transcripts with a message a line often wrap it, to add a time.
    if isinstance(value, dict) and isinstance(value.get("message"), dict):
        value = value["message"]
    message = msgspec.convert(value, Message)
    has_blocks = message.role in ("user", "assistant") and isinstance(message.content, list)
    transcript.add(message, msgspec.convert(message.content, list[Message]) if has_blocks else [])
