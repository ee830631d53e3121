"""The rate-limit headers of the IETF draft, and the older ones that most clients read."""

from collections.abc import Sequence

from brakeline.wire import Quota


def rate_limit_headers(quotas: Sequence[Quota]) -> dict[str, str]:
    """`RateLimit-Policy` lists every quota. The others tell of the one that is nearest."""
    if not quotas:
        return {}
    nearest = min(quotas, key=lambda each: (each.remaining, -each.resets_s))
    return {
        "RateLimit-Policy": ", ".join(f'"{each.name}";q={each.limit};w={each.window_s}' for each in quotas),
        "RateLimit": f'"{nearest.name}";r={nearest.remaining};t={nearest.resets_s}',
        "X-RateLimit-Limit": str(nearest.limit),
        "X-RateLimit-Remaining": str(nearest.remaining),
        "X-RateLimit-Reset": str(nearest.resets_s),
    }
