"""Reads files of packets and the logs that meters and spreadsheets write."""
