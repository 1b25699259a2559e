"""The account of readings, as `status`, `run` and the console show it."""

from pipeline.ledger.tally import Tally


def counts_of(tally: Tally) -> dict[str, int]:
    return {
        "waiting": tally.waiting,
        "in_progress": tally.in_progress,
        "completed": tally.completed,
        "permanent_failed": tally.permanent_failed,
        "rejected": tally.rejected,
    }


def counts_line(tally: Tally) -> str:
    parts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts_of(tally).items())
    return f"Readings: {tally.accepted:,} accepted, {parts}, {tally.duplicates:,} resent"
