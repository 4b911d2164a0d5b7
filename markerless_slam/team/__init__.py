"""The record log, its journal and the catch-up protocol, with no transport."""
