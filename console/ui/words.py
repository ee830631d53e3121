"""Numbers and spans of time, for people."""


def compact(number: float) -> str:
    """`950`, `12.4k`, `2M`."""
    for size, suffix in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(number) >= size * 0.9995:
            return f"{number / size:.3g}{suffix}" if abs(number) < size * 999.5 else f"{number / size:,.0f}{suffix}"
    return f"{number:.3g}"


def duration(span_ms: int) -> str:
    """`120 ms`, `4.2 s`, `3 min`, `2 h 5 min`, `3 d`."""
    if span_ms < 1000:
        return f"{span_ms} ms"
    if span_ms < 59_950:
        return f"{span_ms / 1000:.1f}".removesuffix(".0") + " s"
    hours, minutes = divmod(round(span_ms / 60_000), 60)
    if hours >= 48:
        return f"{round(hours / 24)} d"
    return " ".join(f"{size} {unit}" for size, unit in ((hours, "h"), (minutes, "min")) if size)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
