"""A scripted turn in each provider's JSON, whole and as events."""

import json
from itertools import count

TEXT_ENDS = object()
_ids = count(1)


def _calls(turn):
    return [(f"call_{next(_ids)}", name, args) for name, args in turn.calls]


def _openai_usage(turn, given, made):
    return {
        f"{given}_tokens": turn.input,
        f"{given}_tokens_details": {"cached_tokens": turn.cached},
        f"{made}_tokens": turn.output + turn.thinking,
        f"{made}_tokens_details": {"reasoning_tokens": turn.thinking},
        "total_tokens": turn.input + turn.output + turn.thinking,
    }


def chat(turn, body):
    message = {"role": "assistant", "content": "".join(turn.pieces) or None}
    if turn.calls:
        message["tool_calls"] = [
            {"index": index, "id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(args)}}
            for index, (id, name, args) in enumerate(_calls(turn))
        ]
    return {
        "id": f"chat_{next(_ids)}",
        "object": "chat.completion",
        "created": 1,
        "model": body.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}],
        "usage": _openai_usage(turn, "prompt", "completion"),
    }


def chat_events(turn, body):
    whole = chat(turn, body)
    choice, head = whole["choices"][0], whole | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": piece} for piece in turn.pieces] or [choice["message"]]
    yield from (head | {"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield TEXT_ENDS
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if (body.get("stream_options") or {}).get("include_usage"):
        yield head | {"choices": [], "usage": whole["usage"]}
    yield "[DONE]"


def response(turn, body):
    text = {"type": "output_text", "text": "".join(turn.pieces), "annotations": []}
    output = [
        {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": name, "arguments": json.dumps(args)}
        for id, name, args in _calls(turn)
    ] or [{"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "status": "completed", "content": [text]}]
    return {
        "id": f"resp_{next(_ids)}",
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "model": body["model"],
        "output": output,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": _openai_usage(turn, "input", "output"),
    }


def response_events(turn, body):
    whole = response(turn, body)
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
    place = {"item_id": whole["output"][0]["id"], "output_index": 0, "content_index": 0, "logprobs": []}
    yield from ({"type": "response.output_text.delta", "delta": piece, **place} for piece in turn.pieces)
    yield TEXT_ENDS
    yield {"type": "response.completed", "response": whole}


def message(turn, body):
    content = [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in _calls(turn)]
    written = turn.written + turn.written_1h
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": body.get("model"),
        "content": content or [{"type": "text", "text": "".join(turn.pieces)}],
        "stop_reason": "tool_use" if turn.calls else "end_turn",
        "usage": {
            "input_tokens": turn.input - turn.cached - written,
            "cache_read_input_tokens": turn.cached,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_5m_input_tokens": turn.written, "ephemeral_1h_input_tokens": turn.written_1h},
            "output_tokens": turn.output + turn.thinking,
        },
    }


def message_events(turn, body):
    whole = message(turn, body)
    start = whole | {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}
    for piece in turn.pieces:
        yield {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": piece}}
    yield TEXT_ENDS
    yield {"type": "content_block_stop", "index": 0}
    for total in turn.running_totals:
        yield {"type": "message_delta", "delta": {}, "usage": {"input_tokens": None, "output_tokens": total}}
    usage = {"output_tokens": whole["usage"]["output_tokens"]}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


def content(turn, body):
    parts = [{"functionCall": {"name": name, "args": args}} for name, args in turn.calls]
    reply = {"role": "model", "parts": parts or [{"text": "".join(turn.pieces)}]}
    usage = {
        "promptTokenCount": turn.input,
        "cachedContentTokenCount": turn.cached,
        "candidatesTokenCount": turn.output,
        "thoughtsTokenCount": turn.thinking,
    }
    return {"candidates": [{"content": reply, "finishReason": "STOP"}], "usageMetadata": usage}


def content_events(turn, body):
    def chunk(text, usage, **more):
        return {
            "candidates": [{"content": {"role": "model", "parts": [{"text": text}]}, **more}],
            "usageMetadata": usage,
        }

    usage = content(turn, body)["usageMetadata"]
    yield from (chunk(piece, {"promptTokenCount": turn.input}) for piece in turn.pieces)
    yield TEXT_ENDS
    yield from (chunk("", usage | {"candidatesTokenCount": total}) for total in turn.running_totals)
    yield chunk("", usage, finishReason="STOP")


def embeddings(turn, body):
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, 0.25]}]
    return {"data": data, "model": body["model"], "usage": {"prompt_tokens": turn.input, "total_tokens": turn.input}}


_SHAPES = {
    "/chat/completions": (chat, chat_events),
    "/responses": (response, response_events),
    "/count_tokens": (lambda turn, body: {"input_tokens": turn.input}, None),
    "/messages": (message, message_events),
    "enerateContent": (content, content_events),
    "/embeddings": (embeddings, None),
    "EmbedContents": (lambda turn, body: {"embeddings": [{"values": [0.5, 0.25]}]}, None),
}


def for_path(path):
    return next(shape for part, shape in _SHAPES.items() if part in path)
