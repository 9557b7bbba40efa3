"""From a decoded document to events. A mapping is compiled once, into small functions."""
