"""Events as arrays, the form in which files and Kafka alike reach the engine."""
