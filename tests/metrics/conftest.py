from tests.gate.conftest import gate

__all__ = ["gate"]
