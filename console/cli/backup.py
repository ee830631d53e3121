"""`brakeline backup` and `brakeline restore`. Neither migrates first, so a backup is of the database as it stands."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

from django.conf import settings

from console import environment
from console.cli import startup
from ledger import clock
from ledger.errors import Refused


def backup(file: str) -> None:
    startup.prepare(migrate=False)
    from console.backup import copying

    if file == "-" and sys.stdout.isatty():
        raise Refused("A backup is not text. Name a file, or redirect the output.")
    # Waits for a migration in progress, and explains a database that cannot be reached.
    with startup.migration_lock():
        pass
    try:
        with nullcontext(sys.stdout.buffer) if file == "-" else _whole_or_absent(Path(file)) as output:
            copying.take(output)
    except OSError as error:
        raise Refused(f"The backup was not written to {file}: {error.strerror}.") from None
    source = "BRAKELINE_SECRET_KEY" if environment.text("BRAKELINE_SECRET_KEY") else settings.DATA_DIR / "secret-key"
    print(f"Backed up. Keep {source} as well: it opens alert destinations and providers' keys.", file=sys.stderr)


@contextmanager
def _whole_or_absent(path: Path) -> Iterator[IO[bytes]]:
    if path.exists():
        raise Refused(f"{path} exists. Name a new file.")
    with NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
        try:
            yield draft
            draft.flush()
            os.fsync(draft.fileno())
            Path(draft.name).rename(path)
        finally:
            Path(draft.name).unlink(missing_ok=True)


def restore(file: str, replace: bool) -> None:
    startup.prepare(migrate=False)
    from console.backup import archive, copying
    from ledger import audit, installation
    from ledger.bulk import POSTGRESQL, send

    try:
        with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
            reader = archive.Reader(source)
            with startup.migration_lock():
                copying.put_back(reader, replace)
    except OSError as error:
        raise Refused(f"{file} cannot be read: {error.strerror}.") from None
    except Refused as error:
        raise Refused(f"{error.detail} Nothing was changed.") from None
    startup.prepare()
    taken = clock.to_iso(reader.manifest.taken_ms)
    installation.touch()
    audit.log("command line", "installation.restore", "installation", after={"taken": taken})
    if POSTGRESQL:
        send("ANALYZE")
    print(f"Restored the backup of {taken}. Kills, revocations and spend since then are not in it.")
    if reader.manifest.key_fingerprint != startup.key_fingerprint():
        print("It was taken under another secret key. Use that, or enter alert destinations and providers' keys again.")
