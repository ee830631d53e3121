"""Why Apprise could not send, in words of our own. Its log may quote the address, so none of it is passed on."""

import logging
import re
from typing import Any

BAD_TLS = "Its TLS certificate or handshake was not accepted."

# Apprise swallows exceptions, and logs their text after this at the level DEBUG.
_EXCEPTION = "Socket Exception: "
_SMTP_REPLY = re.compile(r"\(([45]\d\d), b['\"]")
_SMTP_REASONS = {
    "530": "The mail server wants a user and password, or TLS",
    **dict.fromkeys(("534", "535"), "The mail server refused the user or password"),
    **dict.fromkeys(("550", "551", "553"), "The mail server refused the sender or a recipient"),
}
_CAUSES = {
    "CERTIFICATE_VERIFY_FAILED": "Its TLS certificate was not accepted.",
    r"\[SSL": BAD_TLS,
    "STARTTLS extension not supported": "The mail server offers no STARTTLS on this port.",
    "AUTH extension not supported|No suitable authentication": "The mail server takes no password on this connection.",
    "Name or service not known|name resolution|nodename nor servname": "Its host name could not be looked up.",
    "Connection refused": "It could not be reached: nothing listens on its port.",
    "timed out": "It did not answer in time.",
}


def answered(status: int) -> str:
    return f"It answered with status {status}."


def keep_only_causes(record: logging.LogRecord) -> bool:
    """A filter for Apprise's logger. Below warnings it passes only exceptions, and those in our words."""
    if record.levelno >= logging.WARNING:
        return True
    if not str(record.msg).startswith(_EXCEPTION):
        return False
    record.msg, record.args = _cause(record.getMessage()), ()
    return bool(record.msg)


def from_log(entries: list[Any]) -> str:
    if status := re.search(r"error=(\d{3})\b", " ".join(entry.message for entry in entries)):
        return answered(int(status[1]))
    causes = (entry.message for entry in entries if entry.level == "DEBUG")
    return next(causes, "It could not be reached, or it refused the message.")


def _cause(exception: str) -> str:
    if reply := _SMTP_REPLY.search(exception):
        return f"{_SMTP_REASONS.get(reply[1], 'The mail server refused the message')} (SMTP {reply[1]})."
    return next((reason for pattern, reason in _CAUSES.items() if re.search(pattern, exception)), "")
