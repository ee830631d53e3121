"""Loopback servers, and the providers' reports in the forms that their documentation gives."""

import json
import threading
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

ADMIN_KEY = "sk-admin-not-a-real-key"
BUCKETS_PER_PAGE = 25


@contextmanager
def serving(answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, body = answer(self)
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Providers:
    """Both providers. `results` maps a report's last path segment and a day to that day's results."""

    def __init__(self, today):
        self.today = today
        self.results = {}
        self.requests = []
        self.refuse = lambda report, query: None

    def __call__(self, request):
        url = urlsplit(request.path)
        report, query = url.path.rpartition("/")[2], parse_qs(url.query)
        self.requests.append((report, query))
        openai = url.path.startswith("/v1/organization/")
        expected = (
            {"Authorization": f"Bearer {ADMIN_KEY}"}
            if openai
            else {"x-api-key": ADMIN_KEY, "anthropic-version": "2023-06-01"}
        )
        if any(request.headers[name] != value for name, value in expected.items()):
            return 401, {}, f"Incorrect key: {request.headers}".encode()
        if refusal := self.refuse(report, query):
            return refusal
        if int(query["limit"][0]) > 31 or query["bucket_width"] != ["1d"] or "group_by[]" not in query:
            return 400, {}, b"{}"
        if openai:
            first = datetime.fromtimestamp(int(query["start_time"][0]), UTC).date()
        else:
            first = datetime.fromisoformat(query["starting_at"][0]).date()
        first = date.fromisoformat(query["page"][0]) if "page" in query else first
        days = [first + timedelta(offset) for offset in range((self.today() - first).days + 1)]
        rest = days[BUCKETS_PER_PAGE:]
        data = [self._bucket(report, day, openai) for day in days[:BUCKETS_PER_PAGE]]
        page = {"data": data, "has_more": bool(rest), "next_page": str(rest[0]) if rest else None}
        return 200, {}, json.dumps(page).encode()

    def _bucket(self, report, day, openai):
        results, start = self.results.get((report, str(day)), []), datetime(day.year, day.month, day.day, tzinfo=UTC)
        if openai:
            seconds = int(start.timestamp())
            return {"object": "bucket", "start_time": seconds, "end_time": seconds + 86400, "results": results}
        return {"starting_at": f"{day}T00:00:00Z", "ending_at": f"{day + timedelta(1)}T00:00:00Z", "results": results}


def openai_usage(input_tokens, output_tokens=0, cached=0, model="gpt-4o-2024-08-06", batch=False):
    return {
        "object": "organization.usage.completions.result",
        "input_tokens": input_tokens,
        "input_cached_tokens": cached,
        "output_tokens": output_tokens,
        "num_model_requests": 5,
        "project_id": None,
        "model": model,
        "batch": batch,
        "service_tier": "default",
    }


def openai_cost(dollars, line_item="gpt-4o-2024-08-06, input", currency="usd", **more):
    amount = {"value": dollars, "currency": currency}
    return {"object": "organization.costs.result", "amount": amount, "line_item": line_item, **more}


def anthropic_usage(uncached, read=0, written=0, written_1h=0, output_tokens=0, service_tier="standard"):
    return {
        "uncached_input_tokens": uncached,
        "cache_read_input_tokens": read,
        "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": written_1h},
        "output_tokens": output_tokens,
        "server_tool_use": {"web_search_requests": 0},
        "model": "claude-sonnet-4-5-20250929",
        "service_tier": service_tier,
    }


def anthropic_cost(cents, model="claude-sonnet-4-5-20250929", description="Claude Sonnet 4.5 Usage - Input Tokens"):
    cost_type = "tokens" if model else "web_search"
    return {"amount": cents, "currency": "USD", "cost_type": cost_type, "description": description, "model": model}
