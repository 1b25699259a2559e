"""The simulator's faults in a running pipeline. Any process that knows the data folder can start and heal them.

    faults = Injector(deployment)
    failing = faults.start({"kind": "fail", "stage": "synthesis"})  # a `[[faults]]` table of a scenario file
    faults.start({"kind": "kill", "stage": "window", "for_sec": None})  # None lasts until it is healed
    faults.start({"kind": "redis-flush"})
    held = faults.hold("calibration", "400000011D081B70")  # `holding` turns true when the reading is there
    [(each.id, each.text, each.fired, each.holding) for each in faults.active()]
    faults.heal(held.id)  # releases the reading
    faults.heal()

board      the control file, which all the processes share
injector   the calls above
wrapping   lays the faults around a service
traps      springs the traps, in each service's process
fleet      acts out the devices' faults, in the simulated fleet's process
links      cuts a service's own connections to an outside server
world      does the acts, in the supervisor's process
conductor  begins and ends them as the control file says
"""

from cinga.injection.board import Injection
from cinga.injection.injector import Injector

__all__ = ["Injection", "Injector"]
