"""Scenarios: the file, what its fleet sends, how a run is conducted, and how it is reported."""
