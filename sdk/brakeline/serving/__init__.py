"""Middleware that defends an API against agents. If Brakeline does not answer, every request is served."""

from brakeline.serving._asgi import ASGIMiddleware
from brakeline.serving._wsgi import WSGIMiddleware

__all__ = ["ASGIMiddleware", "WSGIMiddleware"]
