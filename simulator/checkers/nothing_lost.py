"""Every reading that ingest acknowledged ends completed, at the latest after a redrive."""

from collections.abc import Iterator

from simulator.checkers.evidence import Evidence, name_of


def check(evidence: Evidence) -> Iterator[str]:
    if unanswered := len(evidence.traffic.posts) - len(evidence.receipts):
        yield f"{unanswered} requests were never answered"
    acknowledged: dict[tuple[str, int], None] = {}
    for post, status, body, _ in evidence.receipts:
        taken = body.get("accepted", 0) + body.get("duplicate", 0)
        if taken != len(post.readings) or status != (202 if post.readings else 400):
            yield f"{post.device_id} sent {len(post.readings)} good packets, and got {status} for {taken}"
        acknowledged |= dict.fromkeys(post.readings)
    stored = {row.key for row in evidence.values["measurements_voltage"]}
    for key in acknowledged:
        if key not in evidence.streams:
            yield f"{name_of(key)} was acknowledged, and is not in the ledger"
            continue
        stream_id = evidence.streams[key][0]
        run = evidence.last_runs.get(stream_id)
        if run is None or run.terminal_status != "completed":
            yield f"stream {stream_id} never completed: {f'it ended {run.terminal_status}' if run else 'no run ended'}"
        elif key not in stored:
            yield f"stream {stream_id} completed, and its measurements are not stored"
