"""Feeds that change their unit: recognising that, and reading each wagon's in the model's unit."""
