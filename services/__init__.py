"""Ingest and the six stages."""
