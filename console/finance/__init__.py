"""Pages for spend, statements, prices and reconciliation."""
