"""Which workers make up each of the eight services. Both runtimes build them here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from observer.housekeeping import Housekeeper
from observer.service import Observer
from pipeline.config.file import Config
from pipeline.contracts.stages import STAGE_NAMES
from pipeline.ports import Ports
from pipeline.runner import Runner
from pipeline.stage import Stage
from pipeline.worker import Stats, Worker
from services.ingest.admission import Admission
from services.ingest.intake import Arrivals, Intake
from services.registry import load_stage


@dataclass
class Service:
    """The workers of one process. Each may be stepped by a thread of its own."""

    name: str
    workers: list[Worker] = field(default_factory=list)
    stats: Stats = field(default_factory=Stats)
    intake: Intake | None = None


def stage_named(name: str, stand_ins: Sequence[Stage]) -> Stage:
    """A stand-in takes the place of the built-in stage of its name."""
    return next((each for each in stand_ins if each.name == name), None) or load_stage(name)


def build_service(
    name: str, open_ports: Callable[[], Ports], config: Config, stand_ins: Sequence[Stage] = ()
) -> Service:
    """`open_ports` is called once for each worker."""
    service = Service(name)
    if name == "ingest":
        arrivals, ports = Arrivals(), open_ports()
        service.intake = Intake(ports.db, ports.clock, config.ingest, arrivals, service.stats)
        service.workers = [Admission(open_ports(), config, arrivals, service.stats), service.intake]
    elif name == "observer":
        observer = Observer(open_ports(), config, [stage_named(each, stand_ins) for each in STAGE_NAMES], service.stats)
        service.workers = [observer, Housekeeper(open_ports(), config)]
    else:
        service.workers = [Runner(stage_named(name, stand_ins), open_ports(), config.runner.batch_size, service.stats)]
    return service
