"""The ledger: the truth about every reading, from which Redis and Kafka can be rebuilt.

A packet is stored once, in `packets`. Until it completes, it is also in exactly one of `waiting`, `holders` (the
open run of each device) and `failed`. Whatever moves a reading between them locks the `tally` row first, so the
moves happen one at a time on any database and with any number of workers.
"""
