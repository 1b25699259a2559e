"""Rule: judges each reading that is its device's newest, and logs the alarms that it triggers or resets."""

from collections.abc import Sequence
from typing import Any

import orjson

from pipeline.ports import Row, Transaction
from pipeline.sql.schema import ALARMS, RULE_STATES
from pipeline.sql.table import Table
from pipeline.stage import Outcome, Reading, Stage
from services.rule.alarms import Event, judge

_STATE = "SELECT device_id, device_time_us, stream_id, trace_id, rules, events FROM rule_states WHERE device_id = ?"


def load_states(tx: Transaction, readings: Sequence[Reading]) -> list[Row | None]:
    states = {row[0]: row for row in tx.query_each(_STATE, [(reading.device_id,) for reading in readings])}
    return [states.get(reading.device_id) for reading in readings]


def evaluate(reading: Reading) -> Outcome:
    stream_id, device_id, time_us = reading.stream_id, reading.device_id, reading.device_time_us
    states = {}
    if reading.state:
        _, newest_us, newest_stream_id, trace_id, stored_states, stored_events = reading.state
        # A device may report one instant in several packets, and the one that came later is the newer.
        if (time_us, stream_id) <= (newest_us, newest_stream_id):
            # A repeat of the same run says again what it said, in case that was never published.
            repeated = stored_events and trace_id == reading.trace_id
            return Outcome(data=_data([Event(*event) for event in orjson.loads(stored_events)] if repeated else []))
        if stored_states:
            states = orjson.loads(stored_states)

    events = judge(reading.settings.rule_book, states, reading.measurements | reading.synthesized, time_us)
    key = stream_id, device_id, time_us
    states_json = orjson.dumps(states).decode() if states else None
    events_json = orjson.dumps(events, default=tuple).decode() if events else None
    rows: list[tuple[Table, Row]] = [(RULE_STATES, (*key, reading.trace_id, states_json, events_json))]
    if events:
        rows += [(ALARMS, (*key, *event)) for event in events]
    return Outcome(rows=rows, data=_data(events))


def _data(events: list[Event]) -> dict[str, Any]:
    return {"result": "success", "alarms": list(map(Event._asdict, events))}


STAGE = Stage("rule", evaluate, load_states)
