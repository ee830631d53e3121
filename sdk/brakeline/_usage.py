"""Reads each provider's token counts, from its JSON or from its library's objects."""

from typing import Any

from brakeline._plain import plain
from brakeline.wire import Usage

Json = dict[str, Any]

_OUR_OWN_NAMES = ("cache_read_tokens", "cache_write_tokens", "cache_write_1h_tokens", "reasoning_tokens")


def from_provider(given: object) -> Usage | None:
    """None unless its field names are a provider's. Any other is checked strictly, so a misspelt count is not lost."""
    usage = plain(given)
    if type(usage) is not dict or any(name in usage for name in _OUR_OWN_NAMES):
        return None

    def has(*names: str) -> bool:
        return any(name in usage for name in names)

    if has("prompt_tokens") and has("completion_tokens", "total_tokens"):
        return from_openai(usage, "prompt", "completion", usage.get("service_tier"))
    if has("promptTokenCount", "prompt_token_count"):
        return from_gemini({_camel_case(name): plain(count) for name, count in usage.items()})
    if not (has("input_tokens") and has("output_tokens")):
        return None
    if has("cache_read_input_tokens", "cache_creation_input_tokens"):
        return from_anthropic(usage)
    if has("input_token_details", "output_token_details"):
        return from_langchain(usage, usage.get("service_tier"))
    if has("total_tokens", "input_tokens_details"):
        return from_openai(usage, "input", "output", usage.get("service_tier"))
    return None


def from_openai(usage: Json, given: str, made: str, tier: str | None) -> Usage:
    input_tokens = _count(usage, f"{given}_tokens")
    return Usage(
        input_tokens=input_tokens,
        cache_read_tokens=_count(usage, f"{given}_tokens_details", "cached_tokens"),
        cache_write_tokens=_count(usage, f"{given}_tokens_details", "cache_write_tokens"),
        # Some compatible servers count reasoning in the total alone.
        output_tokens=max(_count(usage, f"{made}_tokens"), _count(usage, "total_tokens") - input_tokens),
        reasoning_tokens=_count(usage, f"{made}_tokens_details", "reasoning_tokens"),
        service_tier=tier,
    )


def from_anthropic(usage: Json) -> Usage:
    # The top-level counts leave out what compaction used.
    compactions = [each for each in map(plain, usage.get("iterations") or ()) if each.get("type") == "compaction"]

    def count(*path: str) -> int:
        return sum(_count(each, *path) for each in (usage, *compactions))

    read, written = count("cache_read_input_tokens"), count("cache_creation_input_tokens")
    return Usage(
        input_tokens=count("input_tokens") + read + written,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=count("cache_creation", "ephemeral_1h_input_tokens"),
        output_tokens=count("output_tokens"),
        reasoning_tokens=count("output_tokens_details", "thinking_tokens"),
        service_tier="fast" if usage.get("speed") == "fast" else usage.get("service_tier"),
    )


def from_gemini(usage: Json) -> Usage:
    return Usage(
        input_tokens=_count(usage, "promptTokenCount") + _count(usage, "toolUsePromptTokenCount"),
        cache_read_tokens=_count(usage, "cachedContentTokenCount"),
        output_tokens=_count(usage, "candidatesTokenCount") + _count(usage, "thoughtsTokenCount"),
        reasoning_tokens=_count(usage, "thoughtsTokenCount"),
        service_tier=usage.get("serviceTier"),
    )


def from_langchain(usage: Json, tier: str | None) -> Usage:
    inputs = usage.get("input_token_details")
    hour = _count(inputs, "ephemeral_1h_input_tokens")
    return Usage(
        input_tokens=_count(usage, "input_tokens"),
        cache_read_tokens=_count(inputs, "cache_read"),
        cache_write_tokens=_count(inputs, "cache_creation") or hour + _count(inputs, "ephemeral_5m_input_tokens"),
        cache_write_1h_tokens=hour,
        output_tokens=_count(usage, "output_tokens"),
        reasoning_tokens=_count(usage, "output_token_details", "reasoning"),
        service_tier=tier,
    )


def _count(counts: Any, *path: str) -> int:
    for key in path:
        counts = (plain(counts) or {}).get(key)
    return int(counts or 0)


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))
