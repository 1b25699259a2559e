"""Simulated meters: what they measure, how they fail, and how they report."""
