"""Follows each run: retries, escalates, replaces and cleans up."""
