"""Devices' rows in time order, a page at a time. One round trip brings the first page of a batch of devices.

A query is ordered by start, and its rows begin with the device and the start. Its parameters begin with the device.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import itemgetter

from pipeline.ports import Row, Transaction
from services.window.device import Device

FIRST_PAGE_ROWS = 48
_PAGE_ROWS = 288
_BATCH_DEVICES = 50  # their first pages and open samples are in memory together


def batches(devices: Iterable[Device]) -> Iterator[list[Device]]:
    rest = iter(devices)
    while batch := list(islice(rest, _BATCH_DEVICES)):
        yield batch


def first_pages(tx: Transaction, query: str, parameters: Sequence[Row]) -> dict[str, list[Row]]:
    pages: dict[str, list[Row]] = {each[0]: [] for each in parameters}
    for row in sorted(tx.query_each(f"{query} LIMIT {FIRST_PAGE_ROWS}", parameters), key=itemgetter(1)):
        pages[row[0]].append(row)
    return pages


def read_on(tx: Transaction, query: str, page: list[Row], *more: int) -> Iterator[Row]:
    """A first page's rows, and those after them. The query takes the device, the least start, and `more`."""
    yield from page
    limit = FIRST_PAGE_ROWS
    while len(page) == limit:
        page, limit = tx.query(f"{query} LIMIT {_PAGE_ROWS}", page[-1][0], page[-1][1] + 1, *more), _PAGE_ROWS
        yield from page
