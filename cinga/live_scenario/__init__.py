"""Scenarios on real processes: the simulator's director and checkers, with `cinga.injection` for the faults."""
