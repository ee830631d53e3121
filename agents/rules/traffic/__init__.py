"""Limits on traffic, for agents that call an API and for an API that agents call. docs/hosts.md explains them."""
