"""Devices, faults and virtual time for the real service code."""
