"""Ingest: validates packets, stores them in the ledger, and admits one reading per device at a time."""
