"""The front door: command line, supervisor and console."""
