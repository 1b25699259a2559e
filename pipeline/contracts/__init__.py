"""The device buffer and the events, as models and tables."""
