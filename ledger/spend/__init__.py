"""Who spent what, on what: summaries of the rollups, and the reports and exports made from them."""
