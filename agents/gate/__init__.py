"""The gate: decides and books requests in batches, and replies only after the commit."""
