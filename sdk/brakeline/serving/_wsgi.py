from collections.abc import Iterable
from time import monotonic
from typing import Any, Unpack
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from brakeline.serving._doorman import Doorman, Options


class WSGIMiddleware:
    """Puts each caller of a WSGI application under the limits that the console has for `service`."""

    def __init__(self, app: WSGIApplication, service: str = "api", **options: Unpack[Options]) -> None:
        self.app = app
        self._doorman = Doorman(service, options)

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        doorman, method = self._doorman, environ["REQUEST_METHOD"]
        # WSGI hands over the path's bytes as Latin-1 text.
        path = (environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")).encode("latin-1")
        peer, forwarded = environ.get("REMOTE_ADDR"), environ.get("HTTP_X_FORWARDED_FOR", "")
        visit = doorman.visit(environ, method, path.decode(errors="replace"), peer, forwarded)
        if visit is None:
            return self.app(environ, start_response)
        answer = doorman.recall(visit) or doorman.ask(visit, monotonic())

        def start_with_headers(status: str, own: list[tuple[str, str]], exc_info: Any = None) -> Any:
            taken = {name.lower() for name, _ in own}
            added = [each for each in answer.headers if each[0].lower() not in taken]
            return start_response(status, [*own, *added], exc_info)

        if answer.refusal is None:
            return self.app(environ, start_with_headers)
        start_response("429 Too Many Requests", list(answer.headers))
        return [] if method == "HEAD" else [answer.refusal]
