"""Tells a program's pace from a person's by how little the gaps between calls vary."""

from collections.abc import Sequence

from agents.rules.memory import GAPS_KEPT

# The standard deviation as a share of the mean. Calls that arrive at random score 1.
MAX_SPREAD = 0.1
# Shorter gaps are one burst, such as a page with its images, and too fine to measure in whole milliseconds.
MIN_GAP_MS = 10
# Dropped from each end, so that a slow reply or a retry does not hide a steady pace.
_OUTLIERS = 3


def regular_gap_ms(gaps_ms: Sequence[int]) -> int | None:
    """The usual gap if the last 50 have almost no spread. None if they vary, or if there are fewer."""
    if len(gaps_ms) < GAPS_KEPT:
        return None
    usual = sorted(gaps_ms[-GAPS_KEPT:])[_OUTLIERS:-_OUTLIERS]
    mean = sum(usual) / len(usual)
    variance = sum([gap * gap for gap in usual]) / len(usual) - mean * mean
    return round(mean) if mean >= MIN_GAP_MS and variance <= (MAX_SPREAD * mean) ** 2 else None
