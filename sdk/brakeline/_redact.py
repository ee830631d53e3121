"""Finds secrets in text, by the name they are given and by their shape. Every pattern runs in linear time."""

import re
from functools import lru_cache
from hashlib import sha256

MAX_NAME_CHARS = 64
MARKER = re.compile(r"\[redacted:[0-9a-f]{2,8}\]")

_SECRET_NAME = re.compile(
    r"(?:password|passwd|passphrase|secret|credential|authorization|cookie|token|connectionstring"
    r"|(?:api|access|secret|private|signing|encryption|master|license|subscription|account|auth|client|app)key"
    r"|(?:password|secret|credential|cookie|apikey)(?:s|hash|value|string|confirmation|confirm)|secretkeybase"
    r"|cardnumber|cvv|cvc|jwt)\d*$|^(?:pwd|pass|auth|bearer|otp)$"
)
_CURSOR_NAME = re.compile(
    r"(?:page|paging|pagination|next|prev|previous|continuation|continue|cursor|sync|resume|resumption|scroll|start"
    r"|starting|forward|backward|delta|skip|max|stop|eos|bos|pad|first|per|progress|idempotency)token$"
)
_QUERY_SECRETS = frozenset({"key", "sig", "signature", "x-amz-signature", "x-goog-signature", "appid"})
_NAME_HINTS = (
    *("pass", "pwd", "secret", "credential", "auth", "cookie", "token", "key", "sig", "appid", "connection"),
    *("card", "cvv", "cvc", "jwt", "bearer", "otp"),
)

_SUSPECT = re.compile(r"[-_=:.AB]|eyJ|bearer")
_ASSIGNMENT = re.compile(r"""(?<![\w-])([\w-]{1,64}+)\\{0,7}+["']?+ {0,8}+(?:=>|:=|[:=](?![:=]))[ \t]{0,8}+""", re.A)
_OPENING_QUOTE = re.compile(r"""\[?b?(\\{0,7}+["'])""")
_BARE_VALUE = re.compile(r"""(?i:(?:bearer|basic|token|digest|bot|apikey) +)?[^\s"'&,;<>(){}\[\]\\]+""")
_REST_OF_HEADER = re.compile(r"""[^\r\n"'\\]+""")
_NO_VALUE = frozenset({"", "null", "None", "true", "false", "True", "False"})

_PROVIDER_KEY = (
    r"(?<![A-Za-z0-9])((?:sk-|gsk_|xai-|pplx-|glpat-|github_pat_|gh[pousr]_|xox[abeprs]-|xapp-|whsec_|[sr]k_live_"
    r"|[sr]k_test_|tvly-|lsv2_|pypi-|AIza|GOCSPX-)[\w-]{16,}+|bl_[\w-]{20,}+|(?:hf|r8|npm)_[A-Za-z0-9]{30,}+"
    r"|(?:ya29|SG)\.[\w.-]{20,}+|A[KS]IA[A-Z0-9]{16}\b)"
)
# Each shape has lower-case fragments, one of which must be present: looking for those is far cheaper than a pattern.
_SHAPES = tuple(
    (tuple(fragments.split()), re.compile(pattern, re.A))
    for fragments, pattern in (
        (
            "sk- sk_ rk_ xai- pplx- glpat- _pat_ ghp_ gho_ ghu_ ghs_ ghr_ xox xapp- whsec_ tvly- lsv2_ pypi- aiza "
            "gocspx- bl_ hf_ r8_ npm_ ya29. sg. akia asia",
            _PROVIDER_KEY,
        ),
        ("eyj", r"(?<![\w-])(eyJ[\w-]{6,}+\.[\w-]{2,}+\.[\w-]*+)"),
        ("bearer", r"\b(?:[Bb]earer|BEARER) {1,8}+(?![a-z]{1,19}\b(?![\w~+/=-]))([\w.~+/=-]{8,}+)"),
        ("basic", r"\bBasic (?![A-Za-z][a-z]*+(?![\w+=]))((?:[A-Za-z0-9+/]{4}){2,}+[A-Za-z0-9+/=]{0,4}+)"),
        ("@", r"://(?!\[redacted:)([^\s/?#\"'<>]{1,1000})@"),
        ("hooks.slack.com /webhooks/", r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/([\w/-]{16,}+)"),
    )
)
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----.*?(?:-----END [A-Z ]{1,40}-----|\Z))", re.S
)


def marker(secret: str) -> str:
    """What stands in for a secret. The fingerprint tells two secrets apart, and is too short to recover either."""
    digits = max(2, min(8, len(secret) // 3))
    return f"[redacted:{sha256(secret.encode(errors='replace')).hexdigest()[:digits]}]"


@lru_cache(maxsize=4096)
def is_secret_name(name: str) -> bool:
    """Whether a field of this name holds a secret. Callers pass at most `MAX_NAME_CHARS` characters."""
    letters = re.sub(r"[^a-z0-9]", "", name.lower())
    return bool(_SECRET_NAME.search(letters)) and not _CURSOR_NAME.search(letters)


def redact(text: str) -> str:
    """The text with a marker in the place of each secret. Applying it again changes nothing."""
    if len(text) < 5 or not _SUSPECT.search(text):
        return text
    # A marker can make a new word boundary, and so uncover a neighbour.
    for _ in range(4):
        before, text = text, _redact_once(text)
        if text == before:
            return text
    return marker(text)


def _redact_once(text: str) -> str:
    lowered = text.lower()
    holds = lowered.__contains__
    if "private key" in lowered:
        text = _PRIVATE_KEY.sub(_replace_group, text)
    if ("=" in text or ":" in text) and any(map(holds, _NAME_HINTS)):
        text = _redact_assignments(text)
    if len(text) >= 12:
        for fragments, pattern in _SHAPES:
            if any(map(holds, fragments)):
                text = pattern.sub(_replace_group, text)
    return text


def _replace_group(match: re.Match[str]) -> str:
    text = match.string
    return text[match.start() : match.start(1)] + marker(match[1]) + text[match.end(1) : match.end()]


def _redact_assignments(text: str) -> str:
    """Covers headers, query strings, environment lines, and JSON or Python literals at any depth of escaping."""
    pieces: list[str] = []
    done = 0
    for match in _ASSIGNMENT.finditer(text):
        name, at = match[1], match.start()
        if at < done:
            continue
        if not (is_secret_name(name) or (at and text[at - 1] in "?&" and name.lower() in _QUERY_SECRETS)):
            continue
        start, end = _value_span(text, match.end(), name)
        if text[start:end] not in _NO_VALUE and not MARKER.match(text, start):
            pieces += text[done:start], marker(text[start:end])
            done = end
    return "".join(pieces) + text[done:]


def _value_span(text: str, start: int, name: str) -> tuple[int, int]:
    if opening := _OPENING_QUOTE.match(text, start):
        closing = _closing_quote(opening[1]).search(text, opening.end())
        return opening.end(), closing.start() if closing else len(text)
    whole_line = name.lower().endswith("cookie") and text[start : start + 1] not in "[{"
    bare = (_REST_OF_HEADER if whole_line else _BARE_VALUE).match(text, start)
    return bare.span() if bare else (start, start)


@lru_cache(maxsize=16)
def _closing_quote(quote: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\\){re.escape(quote)}|\n")
