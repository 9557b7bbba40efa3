"""The live state in Redis."""
