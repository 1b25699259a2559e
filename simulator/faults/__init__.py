"""Faults, applied from outside the service code, in virtual time and on real processes alike.

traps    fire inside a service, through the wrappers around its ports and its stage
acts     are done to the world at a set time
devices  change what the fleet sends
"""
