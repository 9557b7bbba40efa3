"""The running bridge: topics and POSTs in, events and dead letters out."""
