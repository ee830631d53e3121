"""The HTTP API: the step endpoint, which is plain ASGI, and the management endpoints, which are Django views."""
