"""Backups in one format for both databases, so that restoring one is also how an installation moves."""
