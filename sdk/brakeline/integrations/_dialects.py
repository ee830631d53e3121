"""What differs between the providers' HTTP APIs: where limits, hints, text and usage stand in their JSON."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypedDict

from brakeline._usage import Json, from_anthropic, from_gemini, from_openai
from brakeline.wire import Usage

_MIN_THINKING_TOKENS = 1024


class Dialect:
    """Reads and amends one request, then hears its reply, whole or event by event.

    `final` says that `usage` is the provider's last word, and `ended` that no further event matters.
    """

    library = "openai"
    generates = True
    reply_shape: Any = Json
    limit_keys: tuple[str, ...] = ()
    history_keys: tuple[str, ...] = ()

    def __init__(self, body: Json, path: str) -> None:
        self.body = body
        self.streams = body.get("stream") is True or "stream" in path.rpartition("/")[2].lower()
        self.usage: Usage | None = None
        self.final = self.ended = False
        self.answered_by: str | None = None

    def settings(self) -> Json:
        return self.body

    def choices(self) -> int:
        return 1

    def limit(self) -> int | None:
        settings = self.settings()
        limits = [settings[key] for key in self.limit_keys if isinstance(settings.get(key), int)]
        return min(limits) * self.choices() if limits else None

    def clamp(self, tokens: int) -> None:
        settings, each = self.settings(), max(1, tokens // self.choices())
        for key in [key for key in self.limit_keys if settings.get(key)] or self.limit_keys[:1]:
            settings[key] = min(each, settings.get(key) or each)

    def add_hint(self, hint: str) -> None:
        """Hints go last, which leaves the provider's cache of the conversation usable."""
        raise NotImplementedError

    def hear(self, event: Json) -> Iterator[str | None]:
        """Takes in a reply or an event, and gives its text. Ids are left out, so equal replies have equal digests."""
        raise NotImplementedError


class Chat(Dialect):
    limit_keys: tuple[str, ...] = ("max_completion_tokens", "max_tokens")
    _finished = False

    def choices(self) -> int:
        return int(self.body.get("n") or 1)

    def add_hint(self, hint: str) -> None:
        _extend_last(self.body["messages"], ("user", "tool"), hint)

    def hear(self, event: Json) -> Iterator[str | None]:
        self.answered_by = event.get("model") or self.answered_by
        for choice in event.get("choices") or ():
            self._finished |= bool(choice.get("finish_reason"))
            message = choice.get("delta") or choice.get("message") or choice
            yield from map(message.get, ("content", "text", "refusal", "reasoning_content"))
            for call in message.get("tool_calls") or ():
                yield from (call.get("function") or call.get("custom") or {}).values()
        if usage := event.get("usage"):
            self.usage = from_openai(usage, "prompt", "completion", event.get("service_tier"))
            self.final = self._finished or not event.get("choices")


class Completions(Chat):
    limit_keys = ("max_tokens",)

    def add_hint(self, hint: str) -> None:
        if isinstance(self.body.get("prompt"), str):
            self.body["prompt"] = f"{hint}\n\n{self.body['prompt']}"


class Responses(Dialect):
    limit_keys: tuple[str, ...] = ("max_output_tokens",)
    history_keys = ("previous_response_id", "conversation")

    def add_hint(self, hint: str) -> None:
        given = self.body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self.body["input"] = [*items, {"role": "developer", "content": hint}]

    def hear(self, event: Json) -> Iterator[str | None]:
        kind = event.get("type") or ""
        if kind.endswith(".delta") and kind != "response.audio.delta":
            yield event.get("delta")
        reply = event.get("response") or event
        if reply is event:
            for item in event.get("output") or ():
                yield from map(item.get, ("name", "arguments", "input"))
                yield from (part.get("text") for part in item.get("content") or ())
        self.ended = kind in ("response.completed", "response.incomplete", "response.failed")
        if usage := reply.get("usage"):
            self.answered_by = reply.get("model")
            self.usage, self.final = from_openai(usage, "input", "output", reply.get("service_tier")), True


class Compaction(Responses):
    """Paid for like a response, but it takes no output limit and answers nobody."""

    generates = False


class _UsageOnly(TypedDict, total=False):
    """Decoding to this skips the vectors."""

    model: Any
    usage: Any
    usageMetadata: Any


class Embeddings(Chat):
    generates = False
    reply_shape = _UsageOnly

    def limit(self) -> int:
        return 0


class Messages(Dialect):
    library = "anthropic"
    limit_keys = ("max_tokens",)

    def __init__(self, body: Json, path: str) -> None:
        super().__init__(body, path)
        self._counts: Json = {}

    def clamp(self, tokens: int) -> None:
        """A thinking budget must be below the limit, and has a minimum."""
        super().clamp(tokens)
        limit, thinking = self.body["max_tokens"], self.body.get("thinking") or {}
        if thinking.get("budget_tokens", 0) >= limit:
            if limit > _MIN_THINKING_TOKENS:
                thinking["budget_tokens"] = max(_MIN_THINKING_TOKENS, limit // 2)
            else:
                del self.body["thinking"]

    def add_hint(self, hint: str) -> None:
        _extend_last(self.body["messages"], ("user",), hint)

    def hear(self, event: Json) -> Iterator[str | None]:
        kind, delta = event.get("type"), event.get("delta") or {}
        for block in (*(event.get("content") or ()), event.get("content_block") or delta):
            yield from map(block.get, ("text", "thinking", "name", "partial_json"))
            yield str(block["input"]) if block.get("input") else None
        if usage := (event.get("message") or event).get("usage"):
            self._counts |= {name: count for name, count in usage.items() if count is not None}
            self.usage = from_anthropic(self._counts)
        self.final |= bool(delta.get("stop_reason"))
        self.ended = kind == "message_stop"


class Gemini(Dialect):
    library = "google.genai"
    limit_keys = ("maxOutputTokens",)
    history_keys = ("cachedContent",)

    def settings(self) -> Json:
        settings: Json = self.body.setdefault("generationConfig", {})
        return settings

    def choices(self) -> int:
        return int(self.settings().get("candidateCount") or 1)

    def add_hint(self, hint: str) -> None:
        self.body["contents"].append({"role": "user", "parts": [{"text": hint}]})

    def hear(self, event: Json) -> Iterator[str | None]:
        for candidate in event.get("candidates") or ():
            self.final |= bool(candidate.get("finishReason"))
            for part in (candidate.get("content") or {}).get("parts") or ():
                call = part.get("functionCall")
                yield f"{call.get('name')}{call.get('args')}" if call else part.get("text")
        self.final |= bool((event.get("promptFeedback") or {}).get("blockReason"))
        if (usage := event.get("usageMetadata")) and "promptTokenCount" in usage:
            self.usage = from_gemini(usage)


class GeminiEmbeddings(Gemini):
    generates = False
    reply_shape = _UsageOnly

    def limit(self) -> int:
        return 0


# A group named `model` is the model where the body names none.
_ROUTES: list[tuple[re.Pattern[str], type[Dialect]]] = [
    (re.compile(pattern), dialect)
    for pattern, dialect in (
        (r"(/deployments/(?P<model>[^/]+))?/chat/completions$", Chat),
        (r"/responses$", Responses),
        (r"/v1/messages$", Messages),
        (r"/(models|tunedModels|endpoints)/(?P<model>[^/]+):(streamG|g)enerateContent$", Gemini),
        (r"(/deployments/(?P<model>[^/]+))?/embeddings$", Embeddings),
        (r"/models/(?P<model>[^/]+):(embedContent|batchEmbedContents)$", GeminiEmbeddings),
        (r"/models/(?P<model>[^/]*embedding[^/]*):predict$", GeminiEmbeddings),
        (r"/anthropic/models/(?P<model>(?!count-tokens)[^/]+):(streamR|r)awPredict$", Messages),
        (r"/model/(?P<model>.+)/invoke(-with-response-stream)?$", Messages),
        (r"/responses/compact$", Compaction),
        (r"(/deployments/(?P<model>[^/]+))?/completions$", Completions),
    )
]


@lru_cache(maxsize=256)
def route(path: str) -> tuple[type[Dialect], str | None] | None:
    """The dialect of a model call to this path, and the model if the path names it."""
    for pattern, dialect in _ROUTES:
        if match := pattern.search(path):
            return dialect, match.groupdict().get("model")
    return None


def with_text(content: Any, text: str) -> Any:
    """A message's content, which is a string or a list of blocks, with more text at its end."""
    if content and isinstance(content, list):
        return [*content, {"type": "text", "text": text}]
    return f"{content}\n\n{text}" if content else text


def _extend_last(messages: list[Json], roles: tuple[str, ...], hint: str) -> None:
    """Some servers refuse a user's message after a tool's, or two in a row, so the hint joins an existing one."""
    for message in reversed(messages):
        if message.get("role") in roles:
            message["content"] = with_text(message.get("content"), hint)
            return
    messages.append({"role": "user", "content": hint})
