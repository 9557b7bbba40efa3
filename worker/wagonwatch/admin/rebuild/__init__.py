"""Building the live state afresh, from an export or from Kafka."""
