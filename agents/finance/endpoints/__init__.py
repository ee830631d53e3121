"""Importing a module registers its endpoints."""

from agents.finance.endpoints import prices, spend

__all__ = ["prices", "spend"]
