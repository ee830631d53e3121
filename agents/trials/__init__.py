"""Trying a draft policy on stored sessions, and suggesting limits from them."""
