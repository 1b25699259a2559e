"""Cinga against Quix Streams and the floor, on the three real servers."""
