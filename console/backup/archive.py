"""The file: gzipped JSON lines. A manifest, then for each table a heading, lines of rows, and an empty line of rows."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, TypeVar

import msgspec
from msgspec import Struct

from ledger.errors import Refused

T = TypeVar("T")
Rows = Sequence[Sequence[Any]]

FORMAT = "brakeline-backup-1"
_MAX_MANIFEST_BYTES = 2**20
_LINE_BYTES = 4 * 2**20
_MAX_LINE_BYTES = 64 * _LINE_BYTES

_encode = msgspec.json.Encoder().encode


class Manifest(Struct):
    format: str
    version: str
    taken_ms: int
    # Tells whether the secret key is still the same, without giving it away.
    key_fingerprint: str
    migrations: list[tuple[str, str]]
    tables: int


class Heading(Struct):
    table: str
    columns: list[str]
    # The highest id ever given, which may be a deleted row's.
    last_id: int


def write(file: IO[bytes], manifest: Manifest, tables: Iterable[tuple[Heading, Iterable[Rows]]]) -> None:
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file) as packed:
        packed.write(_encode(manifest) + b"\n")
        for heading, pages in tables:
            packed.write(_encode(heading) + b"\n")
            for rows in pages:
                packed.writelines(_lines(rows))
            packed.write(b"[]\n")


def _lines(rows: Rows) -> list[bytes]:
    line = _encode(rows) + b"\n"
    half = len(rows) // 2
    return _lines(rows[:half]) + _lines(rows[half:]) if half and len(line) > _LINE_BYTES else [line]


class Reader:
    def __init__(self, file: IO[bytes]) -> None:
        self._lines = gzip.GzipFile(fileobj=file, mode="rb")
        try:
            self.manifest = self._next(Manifest, _MAX_MANIFEST_BYTES)
        except Refused:
            raise Refused("This is not a file that `brakeline backup` wrote.") from None
        if self.manifest.format != FORMAT:
            raise Refused(f"This backup was written by Brakeline {self.manifest.version}. Install that, or later.")

    def headings(self) -> Iterator[Heading]:
        """Read each table's `pages` before asking for the next."""
        for _ in range(self.manifest.tables):
            yield self._next(Heading)
        # Only reading past the end compares the checksum.
        if self._line(1):
            raise Refused("The backup is damaged: something follows its last table.")

    def pages(self, binary: Sequence[bool]) -> Iterator[Rows]:
        row: Any = tuple[tuple(bytes | None if each else Any for each in binary)]  # type: ignore[misc]
        while rows := self._next(list[row]):
            yield rows

    def _next(self, kind: type[T], max_bytes: int = _MAX_LINE_BYTES) -> T:
        try:
            return msgspec.json.decode(self._line(max_bytes), type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refused(f"The backup is damaged: {error}.") from None

    def _line(self, max_bytes: int) -> bytes:
        try:
            return self._lines.readline(max_bytes)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Refused(f"The backup is damaged or cut short: {error}.") from None
