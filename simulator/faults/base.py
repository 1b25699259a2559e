"""What every fault has: a name, a time, an aim, and a record of each firing."""

from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self

from pydantic import AfterValidator, AliasChoices, Field

from pipeline.config.metering import normal_device_id
from pipeline.config.section import Section
from pipeline.contracts.stages import SERVICE_NAMES, STAGE_NAMES
from simulator.fleet.ids import device_id_of

if TYPE_CHECKING:
    ServiceName = str
    StageName = str
else:
    ServiceName = Literal[SERVICE_NAMES]
    StageName = Literal[STAGE_NAMES]

MAX_SEC = 100_000

Server = Literal["redis", "kafka", "database"]
Moment = Annotated[float, Field(ge=0, le=MAX_SEC, strict=True)]
Duration = Annotated[float, Field(gt=0, le=MAX_SEC, strict=True)]
Times = Annotated[int, Field(ge=1, strict=True)]
SERVICE_OR_STAGE = AliasChoices("service", "stage")


def _check_device(device: Any) -> int | str:
    if isinstance(device, str):
        return normal_device_id(device)
    if type(device) is not int or device < 0:
        raise ValueError("must be a device's number in the fleet, from 0, or its id in quotes")
    return device


def id_of(device: int | str) -> str:
    return device_id_of(device) if isinstance(device, int) else device


Device = Annotated[Any, AfterValidator(_check_device)]

KINDS: dict[str, type["Fault"]] = {}


class Fault(Section):
    """A subclass that sets `kind` is registered under it, and the first line of its docstring describes it."""

    kind: ClassVar[str]
    local: ClassVar[bool] = False  # it may hold up only the device that it strikes
    loses_work: ClassVar[bool] = False  # events or buffers vanish, which an outage alone never causes
    touches: ClassVar[tuple[Server, ...]] = ()  # the servers whose contents it changes behind the services' backs

    at_sec: Moment = 0
    for_sec: Duration | None = None  # None lasts until the faults are healed

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    @classmethod
    def sentence(cls) -> str:
        return (cls.__doc__ or "").partition("\n")[0]

    @property
    def hold_sec(self) -> float:
        """How long one firing keeps a service or a server from its work."""
        return 0

    def covers(self, elapsed_sec: float) -> bool:
        return self.at_sec <= elapsed_sec and (self.for_sec is None or elapsed_sec < self.at_sec + self.for_sec)

    def written(self) -> dict[str, Any]:
        """As a table of a scenario file, or as JSON. `parse_fault` reads it back."""
        return {"kind": self.kind, **self.model_dump(exclude_defaults=True)}

    def scaled(self, factor: float) -> Self:
        return self.model_copy(update=scaled_times(vars(self), factor))

    def __str__(self) -> str:
        return " ".join([self.kind, *(f"{key}={value}" for key, value in self.written().items() if key != "kind")])


class Aimed(Fault):
    """A fault that has many chances to fire, and takes those that it is aimed at."""

    sticky: ClassVar[bool] = False  # once it has fired for a run, it always does, and spends no more of its count

    device: Device = None
    count: Times | None = None
    probability: Annotated[float, Field(gt=0, le=1, strict=True)] = 1

    @property
    def device_id(self) -> str | None:
        return None if self.device is None else id_of(self.device)

    def aims_at(self, device_id: str) -> bool:
        return self.device is None or self.device_id == device_id

    def is_spent(self, fired: int) -> bool:
        return self.count is not None and fired >= self.count

    def is_armed(self, service: str, elapsed_sec: float, fired: int) -> bool:
        return self.covers(elapsed_sec) and (self.sticky or not self.is_spent(fired))


class Trap(Aimed):
    """A fault that fires inside a service."""

    service: ServiceName | None = Field(None, validation_alias=SERVICE_OR_STAGE)

    def is_armed(self, service: str, elapsed_sec: float, fired: int) -> bool:
        return self.service in (None, service) and super().is_armed(service, elapsed_sec, fired)


class Firing(NamedTuple):
    fault: int  # its position among the scenario's faults
    kind: str
    at_us: int
    service: str | None = None
    device_id: str | None = None
    trace_id: str | None = None
    detail: str = ""


def scaled_times(settings: dict[str, Any], factor: float) -> dict[str, Any]:
    """Those of the settings that are times, multiplied."""
    return {
        name: [each * factor for each in value] if isinstance(value, list) else value * factor
        for name, value in settings.items()
        if name.endswith("_sec") and value is not None
    }
