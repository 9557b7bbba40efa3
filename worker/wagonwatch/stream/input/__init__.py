"""From a partition's Kafka records to one ordered sequence of events."""
