"""Devices' rows in time order, a page at a time. One round trip brings the first page of many devices."""

from collections.abc import Iterator, Sequence
from operator import itemgetter

from pipeline.ports import Row, Transaction

PAGE_ROWS = 48
IN_PAGES = f"ORDER BY start_us LIMIT {PAGE_ROWS}"  # ends a query whose rows and parameters begin with device and start


def first_pages(tx: Transaction, query: str, parameters: Sequence[Row]) -> dict[str, list[Row]]:
    pages: dict[str, list[Row]] = {each[0]: [] for each in parameters}
    for row in sorted(tx.query_each(query, parameters), key=itemgetter(1)):
        pages[row[0]].append(row)
    return pages


def read_on(tx: Transaction, query: str, page: list[Row], *more: int) -> Iterator[Row]:
    """The page's rows, and those after them. `more` are the query's further parameters."""
    yield from page
    while len(page) == PAGE_ROWS:
        page = tx.query(query, page[-1][0], page[-1][1] + 1, *more)
        yield from page
