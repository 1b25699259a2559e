"""Follows each run: retries, escalates, replaces and cleans up."""

import logging

logging.getLogger(__name__).addHandler(logging.NullHandler())  # only a service's own process prints its log
