"""The packet behind the contract's example: at CT ratio 20 it gives IRMS_R 252.572, VRMS_A 229.553, IRMS_A 248.582."""

from typing import Any

EXAMPLE_CT_RATIO = 20
EXAMPLE_PACKET: dict[str, Any] = {
    "device_id": "400000011D081B70",
    "device_time": "2026-03-12T09:49:58Z",
    "measurements": {
        "STATUS": 1073741824,
        "VRMS_R": 229.63,
        "VRMS_S": 229.41,
        "VRMS_T": 229.619,
        "IRMS_R": 12.6286,
        "IRMS_S": 12.3104,
        "IRMS_T": 12.3483,
        "B_IV": 3.02,
        "RSSI": 28,
    },
}
