"""The message bus: Kafka, and its in-memory twin."""
