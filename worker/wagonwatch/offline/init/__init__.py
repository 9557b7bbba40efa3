"""Drafting `fleet.toml` from a fleet's files."""
