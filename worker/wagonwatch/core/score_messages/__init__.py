"""The message that gives a wagon's latest explained score."""
