"""Keeps the limits on traffic and what has been used of them. The rules are in `agents.rules.traffic`."""
