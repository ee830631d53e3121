"""Tells a program's pace from a person's by how little the gaps between calls vary."""

from collections.abc import Sequence

from agents.rules.memory import GAPS_KEPT

# The standard deviation as a share of the mean. Calls that arrive at random score 1.
MAX_SPREAD = 0.1
# Shorter gaps are one burst, such as a page with its images, and too fine to measure in whole milliseconds.
MIN_GAP_MS = 10
# Dropped from each end of 50, so that a slow reply or a retry does not hide a steady pace.
_OUTLIERS = 3
# A gap under this share of the mean is within one beat. With fewer beats, chance could look regular.
_TOGETHER = 0.1
_MIN_BEATS = 16


def regular_gap_ms(gaps_ms: Sequence[int]) -> int | None:
    """The usual gap if the last 50 have almost no spread. None if they vary, or if there are fewer."""
    return _usual_gap_ms(gaps_ms[-GAPS_KEPT:]) if len(gaps_ms) >= GAPS_KEPT else None


def steady_pace_ms(gaps_ms: Sequence[int]) -> int | None:
    """Like `regular_gap_ms`, but calls that come together, such as a tool and the request it sends, are one beat."""
    if len(gaps_ms) < GAPS_KEPT:
        return None
    together_ms = _TOGETHER * sum(gaps_ms) / len(gaps_ms)
    beats = [gap for gap in gaps_ms if gap >= together_ms]
    return regular_gap_ms(gaps_ms) or (_usual_gap_ms(beats) if len(beats) >= _MIN_BEATS else None)


def _usual_gap_ms(gaps_ms: Sequence[int]) -> int | None:
    outliers = _OUTLIERS * len(gaps_ms) // GAPS_KEPT
    usual = sorted(gaps_ms)[outliers : len(gaps_ms) - outliers]
    mean = sum(usual) / len(usual)
    variance = sum([gap * gap for gap in usual]) / len(usual) - mean * mean
    return round(mean) if mean >= MIN_GAP_MS and variance <= (MAX_SPREAD * mean) ** 2 else None
