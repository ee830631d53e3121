"""The `brakeline` command. It alone puts the server's folders on the import path."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from brakeline._version import __version__

NO_SERVER = """\
brakeline: this installation holds the SDK alone, and the commands need the [server] extra.
Install it from the same source, for example in a clone of the repository:

    pip install ".[server]"\
"""


def main() -> int:
    if sys.argv[1:] == ["--version"]:
        print(f"brakeline {__version__}")
        return 0
    # A project that has the SDK may well have Django or Celery of its own.
    if not all(map(find_spec, ("django", "celery", "channels", "dj_database_url", "genai_prices", "servestatic"))):
        print(NO_SERVER, file=sys.stderr)
        return 2
    package = Path(__file__).resolve().parent
    packaged = package / "_server"
    sys.path.insert(0, str(packaged if packaged.is_dir() else package.parent.parent))
    status: int = import_module("console.cli.main").main(sys.argv[1:])
    return status


if __name__ == "__main__":
    sys.exit(main())
