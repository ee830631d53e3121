"""Watchers: rules that raise alerts, and the delivery of those alerts."""
