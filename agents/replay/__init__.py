"""Tries a policy on recorded runs. Imports no Django, so `brakeline replay` needs no server."""
