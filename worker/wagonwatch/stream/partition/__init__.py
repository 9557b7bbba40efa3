"""Serving one partition: restore it, process its input, commit, and deliver."""
