"""The parts of the ledger that need steps or keys: checking, corrections and the API."""
