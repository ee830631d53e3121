"""A team's own API behind each middleware, served on a loopback port."""

import socket
import threading
from contextlib import contextmanager
from socketserver import ThreadingMixIn
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

import uvicorn

from brakeline.serving import ASGIMiddleware, WSGIMiddleware
from tests.support.processes import wait_for


async def asgi_app(scope, receive, send):
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"6")]})
    await send({"type": "http.response.body", "body": b"served"})


def wsgi_app(environ, start_response):
    start_response("200 OK", [("Content-Length", "6")])
    return [b"served"]


@contextmanager
def serving_asgi(app):
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, proxy_headers=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_for(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


class _Threaded(ThreadingMixIn, WSGIServer):
    request_queue_size = 128


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving_wsgi(app):
    with make_server("127.0.0.1", 0, app, _Threaded, _Quiet) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


KINDS = {"asgi": (asgi_app, ASGIMiddleware, serving_asgi), "wsgi": (wsgi_app, WSGIMiddleware, serving_wsgi)}
