"""The conventions by which L1 guesses what a call does and what a result says. A declared role overrides them.

All patterns read lower-case text, and every repeat in them is bounded, so matching takes linear time.
"""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


READ_VERBS = _words(
    "browse check count describe fetch find get grep inspect list load look lookup open poll query read retrieve "
    "search select show status view"
)
WRITE_VERBS = _words(
    "add append apply archive assign book cancel charge commit copy create delete deploy edit insert mark mkdir modify "
    "notify patch pay post publish put refund remove rename replace save schedule send set store submit tag update "
    "upload upsert write"
)
WRITE_METHODS = _words("PUT PATCH DELETE")
INTERPRETERS = _words("bash exec execute powershell python repl sh shell sql terminal")
ASIDES = _words("reflect scratchpad think thinking thought")
PAUSES = _words("sleep wait")

OPERATION_KEYS = ("command", "action", "operation")
PROGRAM_KEYS = _words("cmd code command script sql")
PAYLOAD_KEYS = _words("content contents diff patch")
RESULT_KEYS = _words("articles data docs documents entries hits items matches records result results rows value")
COUNT_KEYS = _words("count total total_count total_results")
ENVELOPE_KEYS = _words("code limit offset ok page q query request_id status success timestamp took")

WRITING_STATEMENT = re.compile(
    r"[;&|\n] ?(?:sudo )?(?:rm|mv|cp|mkdir|touch|chmod|chown|ln|tee|patch|sed -i|(?:pip3?|npm|apt|apt-get) install"
    r"|git (?:add|apply|checkout|commit|reset|restore|stash)"
    r"|insert|update|delete|create|drop|alter|edit|write|apply_patch)\b"
)
REDIRECTION = re.compile(r">(?<![2=<-]>) ?(?!/dev/)[a-z./~][\w-]{0,80}[./]\w")

NOTHING_FOUND = re.compile(
    r"no(?: (?:\w{1,20} )?(?:results?|match|such|records?|data|hits|documents?)|t found|t find|thing (?:was )?found)"
    r"|n't find|0(?<!\d0) (?:results|matches|hits)|未找到|没有找到|找不到|无结果|見つかりません"
)
FAILURE = re.compile(
    r"\W{0,2}(?:\w{0,24}(?:error|exception)(?:\"?: ?(?!null|false|0|\"\"|\[\]|\{\}| )| \w{1,20}ing\b)"
    r"|traceback \(|failed to |unable to |cannot |invalid |(?:permission|access) denied|错误[:：])"
)
ACKNOWLEDGEMENT = re.compile(
    r"\W{0,4}(?:(?:status|result|message)\W{1,5})?"
    r"(?:ok|done|success|saved|written|created|updated|deleted|sent|applied|accepted|true)(?:\W{1,4}true)?\W{0,4}"
)
SUCCESS = re.compile(r"successfully|成功")

HAS_CLOCK = re.compile(r":\d\d:\d\d")
CLOCK = re.compile(r"\d(?:\d{3}-\d\d-\d\d[t ]\d|\d? \w{3} \d{4} \d)?\d?:\d\d:\d\d(?:[.,]\d{1,9})?")
DURATION = re.compile(r" in \d[\d.]{0,12} ?(?:m?s|sec|seconds)\b")
VOLATILE_FIELD = re.compile(
    r"(?:req(?:uest)?[-_ ]?id|(?:trace|span|correlation)[-_ ]?id|time_?stamp|\"(?:ts|time|now|nonce)\"|took|elapsed"
    r"|latency|duration_ms|(?:server|response|query|search)_?time|(?:generated|fetched|checked|retrieved)_?at)"
    r"\w{0,8}[\"']?[:= ] ?[\"']?[\w.:+-]{1,64}"
)
# Every match of VOLATILE_FIELD holds one of these, and looking for them first is several times faster.
VOLATILE_HINTS = (
    "req",
    "trace",
    "span",
    "correl",
    "time",
    '"ts"',
    '"no',
    "took",
    "elaps",
    "laten",
    "_ms",
    "ed_at",
    "edat",
)

_ID_FIELD = r"id(?:(?<![a-z]id)|(?<=uuid))[\"']?[:= #] ?[\"']?[\w-]{1,64}"
_UUID = r"\b[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}\b"
_UNIX_TIME = r"\b1[6-9]\d{8}(?:\d{3}|\.\d{1,9})?\b"
IDS = re.compile(f"{_ID_FIELD}|{_UUID}|{_UNIX_TIME}")
# A write's receipt may carry its id in any form, but a percentage is progress.
SERIALS = re.compile(rf"id[\"']?[:=] ?[\"']?[\w-]{{1,64}}|{_UUID}|\b[a-z_]{{0,32}}\d\w{{0,64}}\b(?!(?:\.\d{{1,3}})?%)")
