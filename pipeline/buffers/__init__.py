"""The buffer store: Redis, and its in-memory twin."""
