"""Bugs to plant in the core, each with the guarantee that it breaks and the faults that can bring it out."""

from dataclasses import replace
from itertools import count

import services.window
from observer import endings
from observer.lifecycle import Lifecycle
from observer.pace import Pace
from pipeline import guard, stage_work
from pipeline.buffers.memory import MemoryBuffers
from pipeline.contracts.events import Error
from pipeline.contracts.stages import OWNERSHIP, POSITION
from pipeline.messages import Inbox
from pipeline.runs import buffer_of, parse_buffer
from pipeline.sql.schema import WINDOW_SAMPLES
from services.ingest import admission, parsing
from services.ingest.intake import Intake, Reply
from services.window import counter

BUGS = {}


def breaks(guarantee, *kinds):
    def register(plant):
        BUGS[plant.__name__] = guarantee, set(kinds), plant
        return plant

    return register


@breaks("Once in effect", "duplicate-event")
def calibration_runs_twice(patch):
    def never_done(run, slot, position):
        buffer = buffer_of(run, slot, position)
        if buffer and position == POSITION["calibration"] == buffer.state_version - 1:
            buffer.state_version -= 1
        return buffer

    patch.setattr(stage_work, "buffer_of", never_done)


@breaks("Order", "overwrite-buffer")
def no_stream_fence(patch):
    def anyones(run, slot, position):
        buffer = parse_buffer(slot)
        return buffer if buffer and buffer.state_version >= position else None

    patch.setattr(stage_work, "buffer_of", anyones)


@breaks("Order", "pause raw_writer", "reprocess")
def no_fence_on_rows(patch):
    patch.setattr(stage_work, "lock_open_runs", lambda tx, runs: {run.trace_id for run in runs})


@breaks("Order", "pause")
def buffers_written_without_comparing(patch):
    def overwrite(self, swaps):
        self.slots.update((device_id, new) for device_id, _, new in swaps)
        return [True] * len(swaps)

    patch.setattr(MemoryBuffers, "swap", overwrite)


@breaks("Order", "pause observer", "slow")
def cleanup_of_a_newer_streams_buffer(patch):
    patch.setattr(endings, "fenced_run", lambda slot: "")


@breaks("An outage is not a failure", "outage redis")
def offsets_committed_before_the_work(patch):
    fill = Inbox.fill

    def fill_and_commit(self, wait_sec):
        if filled := fill(self, wait_sec):
            self.consumer.commit()
        return filled

    patch.setattr(Inbox, "fill", fill_and_commit)


@breaks("An outage is not a failure", "outage database")
def an_outage_fails_the_reading(patch):
    patch.setattr(stage_work, "Outage", type("NeverRaised", (Exception,), {}))


@breaks("An outage is not a failure", "outage redis")
def timers_run_while_a_stage_is_down(patch):
    patch.setattr(Pace, "keeps_up", lambda self, service: True)


@breaks("An outage is not a failure", "delete-buffer")
def a_lost_buffer_spends_a_retry(patch):
    fail = Lifecycle._fail
    patch.setattr(Lifecycle, "_fail", lambda self, event, error, *rest: fail(self, event, Error("X", "", True), *rest))


@breaks("Nothing acknowledged is lost", "outage database")
def reply_before_the_ledger_commit(patch):
    serve = Intake._serve

    def reply_first(self, requests):
        for request in requests:
            items = parsing.parse_body(request.body, False, self._clock.now_us(), self.zones())
            if all(isinstance(item, parsing.Packet) for item in items):
                request.reply(Reply(202, {"accepted": 0, "duplicate": len(items), "rejected": []}))
        return serve(self, requests)

    patch.setattr(Intake, "_serve", reply_first)


@breaks("Nothing acknowledged is lost", "trespass")
def admission_relies_on_events_alone(patch):
    patch.setattr(admission, "devices_ready", lambda tx: [])


@breaks("Ownership", "trespass")
def a_foreign_block_is_written(patch):
    patch.setattr(guard, "owned_by", lambda service: frozenset(OWNERSHIP))


@breaks("Once in effect", "reprocess")
def a_window_counts_twice(patch):
    stage, numbers = services.window.STAGE, count()

    def append_sample(reading):
        outcome = stage.apply(reading)
        rows = [(table, (next(numbers), *row[1:]) if table is WINDOW_SAMPLES else row) for table, row in outcome.rows]
        return replace(outcome, rows=rows)

    patch.setattr(services.window, "STAGE", replace(stage, apply=append_sample))


@breaks("Once in effect", "resend")
def a_resend_is_a_new_reading(patch):
    numbers = count()
    patch.setattr(parsing, "digest_of", lambda content: next(numbers))


@breaks("Isolation", "stuck")
def one_reading_at_a_time(patch):
    admit = admission.admit
    patch.setattr(admission, "admit", lambda tx, device_ids, _, now_us: admit(tx, device_ids, 1, now_us))


@breaks("Isolation", "poison-message")
def an_unparsable_message_is_dropped(patch):
    patch.setattr(Inbox, "_set_aside", lambda *_: None)


@breaks("Same answer", "glitch")
def a_glitch_is_believed(patch):
    patch.setattr(counter, "_is_glitch", lambda *_: False)


@breaks("Clean end", "crash")
def a_dead_observers_outbox_is_left(patch):
    patch.setattr(endings.Endings, "adopt_outbox", lambda *_: None)
