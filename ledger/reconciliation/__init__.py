"""What providers say they billed, set against the ledger."""
