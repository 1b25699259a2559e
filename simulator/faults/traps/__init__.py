"""Faults that fire inside a service. Each family is sprung by one of the wrappers."""
