"""Work that several endpoints share."""
