"""A service writes only what the ownership matrix gives it. The observer only restores or deletes a whole buffer."""

from collections.abc import Iterator

from pipeline.contracts.stages import REPLACED, topic_of
from simulator.checkers.evidence import Evidence


def check(evidence: Evidence) -> Iterator[str]:
    yield from evidence.breaches["ownership"]
    announced, topic = set(), topic_of(REPLACED)
    for number, line in enumerate(evidence.lines, start=1):
        if line.get("topic") == topic and isinstance(line["value"], dict):
            announced.add(line["value"]["meta"]["trace_id"])
        elif line.get("service") == "observer" and line["value"] and line["fence"] not in announced:
            yield f"line {number} of the recording: the observer wrote a buffer, and announced no rebuild"
