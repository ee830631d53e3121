"""One HTTP request to a model: what is asked of the console, what is sent, and what is booked."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

import msgspec
from msgspec.structs import replace

from brakeline._messages import identifier
from brakeline._usage import Json
from brakeline.errors import BrakelineError
from brakeline.integrations._dialects import Chat, Dialect, route
from brakeline.integrations._model_call import ModelCall, Prompt

_PROVIDERS = {
    "api.openai.com": "openai",
    "api.anthropic.com": "anthropic",
    "generativelanguage.googleapis.com": "google",
}
_BASE_ERRORS = {"openai": "OpenAIError", "anthropic": "AnthropicError"}
_ERROR_CODE = re.compile(rb'"(?:type|code|status)": ?"([A-Za-z_]{1,60})"')
# What reading JSON of an unforeseen shape raises. That is the provider's affair, and must not break the call.
_ODD_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_BULKY = frozenset({"messages", "input", "contents", "requests", "tools", "system", "instructions"})

_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_refusing_stream_options: set[bytes] = set()


class Exchange:
    call: ModelCall

    def __init__(self, request: Any, kind: type[Dialect], model_in_path: str | None) -> None:
        self._request = request
        host, path, content = request.url.host, request.url.path, request.read()
        try:
            self.dialect = dialect = kind(_outline(content), path)
            limit = dialect.limit()
            # A signed body cannot be changed.
            amendable = dialect.generates and not request.headers.get("authorization", "").startswith("AWS4-")
        except _ODD_SHAPE:
            self.dialect, limit, amendable = kind({}, path), None, False
        body = self.dialect.body
        self._is_deployment = "/deployments/" in path or host.endswith(".azure.com")
        self.prompt = Prompt(
            model=str(body.get("model") or model_in_path or "unknown"),
            provider=_PROVIDERS.get(host, host),
            content=partial(_expanded, body),
            raw=content,
            max_output_tokens=limit,
            can_clamp=amendable,
            can_hint=amendable,
            continues=any(map(body.get, kind.history_keys)),
            service_tier=tier if (tier := body.get("service_tier")) in ("flex", "priority") else None,
        )
        self._amendable = amendable
        self.hides_usage = False

    @classmethod
    def of(cls, request: Any) -> "Exchange | None":
        """None if the request is no model call."""
        found = request.method == "POST" and route(request.url.path)
        return cls(request, *found) if found else None

    @contextmanager
    def unretried(self) -> Iterator[None]:
        """Raises Brakeline's errors as the provider library's own too, or it would retry them as network faults."""
        try:
            yield
        except BrakelineError as error:
            library = self.dialect.library
            base = getattr(sys.modules.get(library), _BASE_ERRORS.get(library, ""), None)
            if base is None or isinstance(error, base):
                raise
            kind: Any = type(error)
            raise _blend(kind, base)(*error.args) from None

    def amended(self, call: ModelCall) -> Any:
        """The request to send, with the granted output limit, the hint, and a stream's usage asked for."""
        self.call = call
        granted, body = call.step.max_output_tokens, self.dialect.body
        if not self._amendable:
            return self._request
        with suppress(*_ODD_SHAPE):
            if granted:
                self.dialect.clamp(granted)
            if call.hint:
                body |= _expanded(body)
                self.dialect.add_hint(call.hint)
            if self._must_ask_for_usage():
                body["stream_options"] = {**(body.get("stream_options") or {}), "include_usage": True}
                self.hides_usage = True
        return self._rebuilt() if granted or call.hint or self.hides_usage else self._request

    def again_without_usage(self, response: Any) -> Any | None:
        """A second request, if a compatible server refused the option that was added to the first."""
        if not (self.hides_usage and response.status_code in (400, 422) and b"stream_options" in response.content):
            return None
        _refusing_stream_options.add(self._request.url.netloc)
        del self.dialect.body["stream_options"]
        self.hides_usage = False
        return self._rebuilt()

    def is_stream(self, response: Any) -> bool:
        is_json = response.headers.get("content-type", "").startswith("application/json")
        return self.dialect.streams and response.is_success and not is_json

    def hear(self, data: bytes) -> bool:
        """Takes in a reply or an event. True if it holds nothing but usage."""
        try:
            event = msgspec.json.decode(data, type=self.dialect.reply_shape)
            self.call.pieces += map(str, filter(None, self.dialect.hear(event)))
        except _ODD_SHAPE:
            return False
        self.call.usage = self.dialect.usage
        return bool(event.get("usage")) and not event.get("choices") and "error" not in event

    def settle(self, response: Any) -> None:
        """Books a response that has been read."""
        if response.is_success:
            self.hear(response.content)
            self.complete()
            return
        # An error's message can quote the prompt, so by default only its codes are passed on.
        codes = b" ".join(_ERROR_CODE.findall(response.content[:4000])).decode()
        reason = response.text if self.call.step.session.client.send_prompts else codes
        self.call.refused(response.status_code, f"HTTP {response.status_code} {reason}", _retry_after_ms(response))

    def complete(self) -> None:
        step, model = self.call.step, self.dialect.answered_by
        if self._is_deployment and model:  # A deployment's name says nothing of its price.
            step.check = replace(step.check, name=identifier(str(model)[:200], "model"))
        self.call.complete()

    def _must_ask_for_usage(self) -> bool:
        return (
            isinstance(self.dialect, Chat)
            and self.dialect.streams
            and not (self.dialect.body.get("stream_options") or {}).get("include_usage")
            and self._request.url.netloc not in _refusing_stream_options
        )

    def _rebuilt(self) -> Any:
        request = self._request
        headers = request.headers.copy()
        headers.pop("content-length", None)
        content = msgspec.json.encode(self.dialect.body)
        rebuilt = type(request)(request.method, request.url, headers=headers, content=content)
        # Shared, not copied: Anthropic's client changes a stream's timeout in it after sending.
        rebuilt.extensions = request.extensions
        return rebuilt


def _outline(content: bytes) -> Json:
    """A request's settings. The conversation, which may be long, stays encoded."""
    return {key: raw if key in _BULKY else msgspec.json.decode(raw) for key, raw in _decode_fields(content).items()}


def _expanded(body: Json) -> Json:
    return {key: msgspec.json.decode(each) if isinstance(each, msgspec.Raw) else each for key, each in body.items()}


@cache
def _blend(kind: type[BrakelineError], base: type[Exception]) -> type[Exception]:
    return type(kind.__name__, (kind, base), {"__module__": kind.__module__, "__reduce__": lambda e: (kind, e.args)})


def _retry_after_ms(response: Any) -> float | None:
    for header, unit_ms in (("retry-after-ms", 1), ("retry-after", 1000)):
        if re.fullmatch(r"[0-9]{1,9}(\.[0-9]+)?", value := response.headers.get(header, "")):
            return float(value) * unit_ms
    return None
