"""The fleet's device ids, apart from the model so that naming a device needs no numpy."""

_FIRST_ID = 0x400000011D081B70  # the contract's example


def device_id_of(index: int) -> str:
    return f"{_FIRST_ID + index:016X}"
