import json

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from brakeline.scrub import MAX_CHARS, clean, clean_text
from tests.fuzz.effort import EFFORT, SEED

# What the patterns look for, so that random text keeps starting a match.
FRAGMENTS = (
    *("password", "api_key", "Cookie", "token", "?key=", "Bearer ", "Basic ", "sk-", "ya29.", "AKIA", "eyJ"),
    *("://", "://u:", "@", "-----BEGIN PRIVATE KEY-----", "-----END ", "PRIVATE KEY", "[redacted:", "[redacted:ab]"),
    *("hooks.slack.com/services/", "=", ": ", '"', "'", '\\"', "\\", " ", "\n", ".", "-"),
    *("eyJabcdef.", "Ab1+" * 5, "\0", "\ud800", "…"),
)
KEY = "sk-proj-Zq8fuzzfuzzfuzz4Lm0Xw2Rt"

pieces = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=12).map("".join)
texts = pieces | st.builds(str.__mul__, pieces, st.sampled_from((30, 400)))
values = st.recursive(
    texts | st.none() | st.floats() | st.integers() | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(pieces, inner, max_size=4),
    max_leaves=8,
)
bounded = settings(max_examples=150 * EFFORT, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@seed(SEED)
@bounded
@given(values)
def test_anything_becomes_bounded_storable_json_that_a_second_cleaning_leaves_alone(value):
    copy, _ = clean(value)
    text = json.dumps(copy, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    assert (copy is None) == (value is None)
    assert len(text) <= MAX_CHARS
    assert b"\\u0000" not in text.replace("\\\\", "").encode()
    assert clean(copy) == (copy, None)


@seed(SEED)
@bounded
@given(texts, texts, values)
def test_a_key_is_found_whatever_stands_around_it(before, after, neighbour):
    text = f"{before} {KEY} {after}"
    assert "fuzzfuzz" not in clean_text(text)
    assert "fuzzfuzz" not in str(clean([neighbour, {text: text}])[0])


@pytest.mark.timeout(120)
def test_no_repeated_fragment_makes_it_hang():
    """At this length, a pattern that takes quadratic time needs minutes for one text."""
    starts = ("", "password=", 'token: "', "Bearer ", "Basic ", "://", "eyJ")
    for start in starts:
        for fragment in FRAGMENTS:
            assert "fuzzfuzz" not in clean_text(f"{start}{fragment * (100_000 // len(fragment))} {KEY}")
