"""Reads the BRAKELINE_* variables. A bad value is refused at start, with the fix in the message."""

import os
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, urlsplit

import dj_database_url
import platformdirs
from filelock import FileLock

DATABASE_WAIT_S = 20
# A long read lets SQLite's journal grow. It shrinks to this afterwards.
JOURNAL_KEPT_BYTES = 64 * 2**20
MIN_SECRET_LENGTH = 50
MAX_DAYS = 36500


class BadSetting(Exception):
    """Not an ImproperlyConfigured, which `manage.py` would hide behind its help text."""


def text(name: str, default: str = "") -> str:
    return os.environ.get(name, "").strip() or default


def words(name: str) -> list[str]:
    return text(name).replace(",", " ").split()


def choice(name: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = text(name, choices[0]).lower()
    if value not in choices:
        raise BadSetting(f"{name} is {text(name)!r}. Set it to one of: {', '.join(choices)}.")
    return value


def whole_number(name: str, default: int, minimum: int = 0) -> int:
    value = text(name, str(default))
    if not value.isdecimal() or int(value) < minimum:
        raise BadSetting(f"{name} is {value!r}. Set it to a whole number of {minimum} or more, such as {default}.")
    return int(value)


def days(name: str, default: int, minimum: int) -> int | None:
    """None means for ever. Zero is refused, since some would mean "never" by it and others "at once"."""
    value = text(name, str(default))
    if value.lower() == "forever":
        return None
    if not value.isdecimal() or not minimum <= int(value) <= MAX_DAYS:
        raise BadSetting(f"{name} is {value!r}. Set it to a number of days from {minimum} to {MAX_DAYS}, or forever.")
    return int(value)


def url(name: str, schemes: Sequence[str], example: str) -> SplitResult | None:
    if not text(name):
        return None
    # The value is left out of the message because it may hold a password.
    problem = BadSetting(
        f"{name} is not a URL that starts with {' or '.join(f'{scheme}://' for scheme in schemes)}. "
        f"Write it like {example}, and percent-encode any of @ : / ? # in a password."
    )
    try:
        parts = urlsplit(text(name))
        _ = parts.port
    except ValueError:
        raise problem from None
    if parts.scheme not in schemes or "://" not in text(name):
        raise problem
    return parts


def public_url() -> SplitResult | None:
    example = "https://brakeline.example.com"
    parts = url("BRAKELINE_PUBLIC_URL", ("https", "http"), example)
    if parts and (not parts.hostname or parts.path.strip("/") or parts.query or parts.username):
        raise BadSetting(f"BRAKELINE_PUBLIC_URL must be a host with no path. Write it like {example}.")
    return parts


def trace_url() -> str:
    example = "https://jaeger.example.com/trace/{trace_id}"
    if url("BRAKELINE_TRACE_URL", ("https", "http"), example) and "{trace_id}" not in text("BRAKELINE_TRACE_URL"):
        raise BadSetting(f"BRAKELINE_TRACE_URL has no {{trace_id}} in it. Write it like {example}.")
    return text("BRAKELINE_TRACE_URL")


def single_sign_on() -> dict[str, str]:
    issuer = url("BRAKELINE_OIDC_ISSUER", ("https", "http"), "https://accounts.google.com")
    names = ("BRAKELINE_OIDC_ISSUER", "BRAKELINE_OIDC_CLIENT_ID", "BRAKELINE_OIDC_CLIENT_SECRET")
    missing = [name for name in names if not text(name)]
    if len(missing) == len(names):
        return {}
    if missing or issuer is None:
        raise BadSetting(f"Single sign-on also needs {' and '.join(missing)}. Your provider shows the values.")
    if issuer.scheme == "http" and issuer.hostname not in ("localhost", "127.0.0.1", "::1"):
        raise BadSetting("BRAKELINE_OIDC_ISSUER must start with https://, unless the provider runs on this machine.")
    return {
        "issuer": text("BRAKELINE_OIDC_ISSUER").removesuffix("/.well-known/openid-configuration").rstrip("/"),
        "client_id": text("BRAKELINE_OIDC_CLIENT_ID"),
        "client_secret": text("BRAKELINE_OIDC_CLIENT_SECRET"),
        "name_claim": text("BRAKELINE_OIDC_NAME_CLAIM", "email"),
    }


def redis_url() -> str:
    if not url("BRAKELINE_REDIS_URL", ("redis", "rediss"), "redis://localhost:6379/0"):
        return ""
    if not text("BRAKELINE_DATABASE_URL"):
        raise BadSetting(
            "BRAKELINE_REDIS_URL is set without BRAKELINE_DATABASE_URL. Several processes need PostgreSQL: "
            "set both, or neither to run one process on SQLite."
        )
    return text("BRAKELINE_REDIS_URL")


def redis_database_number() -> str:
    return urlsplit(redis_url()).path.strip("/") or "0"


def data_dir_path() -> Path:
    return Path(text("BRAKELINE_DATA_DIR") or platformdirs.user_data_dir("brakeline", False)).expanduser().absolute()


def data_dir() -> Path:
    path = data_dir_path()
    fix = "Set BRAKELINE_DATA_DIR to a folder that this user can write to."
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise BadSetting(f"The data folder {path} cannot be made ({error.strerror}). {fix}") from None
    if not os.access(path, os.W_OK | os.X_OK):
        raise BadSetting(f"The data folder {path} is not writable. {fix}")
    return path


def remember_url(folder: Path, address: str) -> None:
    (folder / "last-url").write_text(address)


def last_url(folder: Path) -> str:
    """Where a server of this data folder last listened, for commands run beside it."""
    path = folder / "last-url"
    return path.read_text() if path.exists() else "http://127.0.0.1:8000"


def pulse_file(folder: Path, process: str) -> Path:
    """Touched by a worker or beat as it works."""
    return folder / f"{process}.pulse"


def secret_key(folder: Path) -> str:
    if key := text("BRAKELINE_SECRET_KEY"):
        if len(key) < MIN_SECRET_LENGTH or len(set(key)) < 5:
            raise BadSetting(
                f"BRAKELINE_SECRET_KEY must be {MIN_SECRET_LENGTH} or more random characters. "
                "Make one with: openssl rand -hex 32"
            )
        return key
    path = folder / "secret-key"
    with FileLock(folder / "secret-key.lock"):
        if not path.exists() or not path.read_text().strip():
            path.touch(mode=0o600)
            path.write_text(secrets.token_urlsafe(48))
        return path.read_text().strip()


def database(folder: Path) -> dict[str, Any]:
    example = "postgresql://user:password@localhost:5432/brakeline"
    parts = url("BRAKELINE_DATABASE_URL", ("postgresql", "postgres"), example)
    if parts is None:
        path = folder / "brakeline.sqlite3"
        if not path.exists():
            # SQLite gives its journal files the mode of this one.
            path.touch(mode=0o600)
        return {
            "ENGINE": "django.db.backends.sqlite3",
            "NAME": str(path),
            "OPTIONS": {
                "init_command": (
                    "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA secure_delete=ON; "
                    f"PRAGMA journal_size_limit={JOURNAL_KEPT_BYTES}"
                ),
                "transaction_mode": "IMMEDIATE",
                "timeout": DATABASE_WAIT_S,
            },
        }
    if not parts.path.strip("/"):
        raise BadSetting(f"BRAKELINE_DATABASE_URL names no database. Write it like {example}.")
    config = dict(dj_database_url.parse(text("BRAKELINE_DATABASE_URL"))) | {"ENGINE": "console.postgresql"}
    options: Any = config.get("OPTIONS", {})
    pool = {
        "min_size": 1,
        "max_size": whole_number("BRAKELINE_DATABASE_CONNECTIONS", 16, minimum=8),
        "timeout": 10,
        # The pool doubles its pause after each failure. Starting afresh keeps recovery within seconds of an outage.
        "reconnect_timeout": 4,
    }
    # A database machine that vanishes closes no connection. These give one up after 15 s, not the system's 15 minutes.
    patience = {"keepalives_idle": 5, "keepalives_interval": 2, "keepalives_count": 5, "tcp_user_timeout": 15_000}
    # Django turns prepared statements off. Its own cursors never use them, but the gate's do.
    return config | {"OPTIONS": {"connect_timeout": 5, "prepare_threshold": 0, **patience, "pool": pool, **options}}
