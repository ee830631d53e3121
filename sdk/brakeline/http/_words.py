"""Says what a failed request means, in words that a model can act on."""

import math
from typing import Any

_WRONG_REQUEST = "The request itself is wrong, so the same one will fail again. Correct it as the answer says."
_NOT_THERE = "Nothing is at this address. Use one that an earlier answer gave, and do not guess at others."
_ADVICE = {
    401: "The credentials are missing or wrong. Do not try again; tell the user.",
    402: "The service wants payment. Do not try again; tell the user.",
    403: "Access is refused. Do not try again or work around it; tell the user.",
    404: _NOT_THERE,
    405: "This address does not take that method. Check the API's documentation.",
    408: "The service gave up waiting for the request. Try once more at most.",
    409: "It conflicts with the current state. Read that state before trying again.",
    410: _NOT_THERE,
    413: "The request is too large. Send less at a time.",
    429: (
        "The service is getting too many requests. Do not try again now, and do not change headers or addresses to"
        " get around it. Answer with what you have, or tell the user."
    ),
}
_DOWN = "The service is failing. Go on without it, or tell the user."
_UNSURE = "It may still have taken effect, so check before sending it again."


def advice(host: str, status: int, attempts: int, asked_s: float | None, idempotent: bool) -> str | None:
    if status < 400:
        return None
    sentences = [f"{host} answered {status}{f' (tried {attempts} times)' if attempts > 1 else ''}."]
    if status < 500:
        sentences.append(_ADVICE.get(status, _WRONG_REQUEST))
    else:
        sentences += [_DOWN] if idempotent else [_DOWN, _UNSURE]
    if asked_s:
        sentences.append(f"It asks for a wait of {math.ceil(asked_s):,} s.")
    return " ".join(sentences)


def for_model(response: Any, max_chars: int = 20_000) -> str:
    """A guarded response's text, followed by what its status means and any hint from Brakeline."""
    text = response.text
    if len(text) > max_chars:
        text = f"{text[:max_chars]}\n[Cut: {max_chars} of {len(text)} characters shown. Ask for less.]"
    return "\n\n".join(filter(None, (text, getattr(response, "brakeline_hint", None))))
