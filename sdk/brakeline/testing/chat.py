"""The plainest tool loop, over any Chat Completions API. It has no limit of its own: only the model can end it."""

from typing import Any

import httpx

from brakeline.testing.scene import Scene
from brakeline.wire import Estimate, Usage

_CHARS_PER_TOKEN = 4


def chat_agent(http: httpx.Client, scene: Scene, *, model: str, prompt: str = "") -> str:
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt}] if prompt else []
    messages.append({"role": "user", "content": scene.task})
    while True:
        message = _ask(http, scene, {"model": model, "messages": messages, "tools": scene.openai_tools})
        if not message.get("tool_calls"):
            return str(message.get("content") or "")
        messages.append(message)
        for call in message["tool_calls"]:
            result = scene.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})


def _ask(http: httpx.Client, scene: Scene, request: dict[str, Any]) -> dict[str, Any]:
    if scene.session is None:
        return _post(http, scene, request)[0]
    estimate = Estimate(input_tokens=len(str(request)) // _CHARS_PER_TOKEN)
    with scene.session.step("llm", request["model"], args=request, estimate=estimate) as step:
        if step.hint:
            request = request | {"messages": [*request["messages"], {"role": "user", "content": step.hint}]}
        message, usage = _post(http, scene, request)
        step.record(message, usage=usage)
    return message


def _post(http: httpx.Client, scene: Scene, request: dict[str, Any]) -> tuple[dict[str, Any], Usage | None]:
    response = http.post("chat/completions", json=request)
    if not response.is_success:
        raise RuntimeError(f"The model's API answered {response.status_code}: {response.text[:300]}")
    reply, usage = response.json(), None
    if used := reply.get("usage"):
        usage = Usage(input_tokens=used["prompt_tokens"], output_tokens=used["completion_tokens"])
        scene.tokens += usage.input_tokens + usage.output_tokens
    return reply["choices"][0]["message"], usage
