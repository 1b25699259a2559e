"""The tour's five chapters."""

from collections import Counter

from cinga.counts import counts_line
from cinga.demo.guide import Guide, expect
from cinga.injection import Injector
from cinga.journey.example import EXAMPLE_DEVICE, ExampleMeter
from cinga.journey.history import Journey
from cinga.journey.snapshots import WORK
from cinga.journey.terminal import change_view, timeline_view
from pipeline.contracts.stages import STEPS

_CALIBRATED_A = 252.572  # the contract's 12.6286 A at CT ratio 20


class Tour:
    def __init__(self, guide: Guide) -> None:
        self._guide = guide
        self._pipeline = guide.pipeline
        self._meter = ExampleMeter(guide.pipeline.deployment, guide.pipeline.db)
        self._faults = Injector(guide.pipeline.deployment)

    def give(self, history: int) -> None:
        self._welcome(history)
        first = self._stage_by_stage()
        self._retry()
        self._escalation()
        self._duplicate(first)
        self._stuck_stream()
        self._account()

    def _welcome(self, history: int) -> None:
        guide, timers = self._guide, self._pipeline.deployment.config.observer
        guide.chapter("Cinga: a tour of the running pipeline")
        guide.say(
            f"Eight services run as processes, around Kafka, Redis and SQL. {self._pipeline.options.devices} simulated"
            f" meters report to them, and have a day of history: {history:,} readings."
        )
        guide.say(
            f"The timers are shortened: retries wait {', '.join(f'{each:g}' for each in timers.backoff_sec)} s instead"
            f" of 5, 15, 45 s, and a stream is stuck after {timers.stale_timeout_sec:g} s instead of 420 s."
        )
        guide.say(f"\nConsole   {self._pipeline.running.console_url}\n", "bold")

    def _stage_by_stage(self) -> int:
        guide = self._guide
        guide.pause("begin")
        guide.chapter("1. One reading, stage by stage")
        guide.say("A meter behind 100/5 A transformers sends a packet. Each stage is held until we let it go.")
        stream_id = self._meter.send_held()
        guide.point_to(stream_id)
        for position, step in enumerate(STEPS[:-1]):
            if position:
                guide.pause(f"release it to {step.name}")
                self._meter.release(step.name)
            buffers = guide.buffers_of(stream_id, position + 1)
            if guide.unattended:  # a viewer may release it in the console too
                expect(len(buffers) == position + 1, f"the reading to stop after {step.name}")
            guide.say(f"\n{step.name} {WORK[step.name]}.", "bold")
            guide.screen.print(change_view(buffers[position]))
        guide.pause("release it to rule")
        self._meter.release()
        guide.say(f"\nrule {WORK['rule']}.\nobserver {WORK['observer']}.", "bold")
        self._show_completed(stream_id)
        return stream_id

    def _retry(self) -> None:
        guide = self._guide
        guide.pause("see a retry")
        guide.chapter("2. A retry")
        guide.say("Synthesis will fail twice. The observer waits, and asks that stage alone again.")
        self._inject("fail", "synthesis", count=2)
        journey = self._show_completed(self._meter.send())
        expect(_kinds(journey)["failed"] == _kinds(journey)["retry"] == 2, "two failures and two retries")
        self._faults.heal()

    def _escalation(self) -> None:
        guide = self._guide
        guide.pause("see an escalation")
        guide.chapter("3. An escalation, and its redrive")
        guide.say("Now raw_writer fails every time. When the retries are spent, the observer gives up on this run.")
        self._inject("fail", "raw_writer")
        stream_id = self._meter.send()
        guide.screen.print(timeline_view(guide.ending_of(stream_id, "permanent_failed").runs[-1]))
        guide.say(f"Reading {stream_id} is permanent_failed. Its packet is safe in the ledger, and its device is free.")
        guide.pause("heal the stage and redrive the reading")
        self._faults.heal()
        guide.redrive(stream_id)
        guide.say("\nHealed and redriven, as `cinga heal` and `cinga redrive` would: a new run, from the start.")
        self._show_completed(stream_id)

    def _duplicate(self, stream_id: int) -> None:
        guide = self._guide
        guide.pause("see a duplicate")
        guide.chapter("4. A duplicate")
        guide.say(f"The meter missed the answer to reading {stream_id}, and sends the same packet again.")
        answer = self._meter.resend(stream_id)
        runs = len(guide.ending_of(stream_id, "completed").runs)
        guide.say(f"  Ingest answers: {answer['accepted']} accepted, {answer['duplicate']} duplicate.", "green")
        guide.say(f"  Reading {stream_id} still has {runs} run, so nothing is counted twice.", "green")
        expect((answer["accepted"], answer["duplicate"], runs) == (0, 1, 1), "a duplicate, and no new run")

    def _stuck_stream(self) -> None:
        guide = self._guide
        guide.pause("see a stuck stream")
        guide.chapter("5. A stuck stream")
        guide.say("Window swallows one run and never answers. The device has one buffer, so its next reading waits.")
        self._inject("stuck", "window")
        stuck, newer = self._meter.send(), self._meter.send()
        waiting = guide.follow(newer, "queue", lambda each: each.runs or str(stuck) in (each.waits_for or ""))
        guide.say(f"  Reading {newer}: {waiting.waits_for or waiting.status}", "yellow")
        first_run = guide.ending_of(stuck, "completed").runs[0]
        guide.screen.print(timeline_view(first_run))
        expect(first_run.status == "replaced", f"reading {stuck} to be replaced")
        guide.say(f"Reading {newer} has {guide.ending_of(newer, 'completed').status}. Then {stuck} has its second run:")
        self._show_completed(stuck)
        self._faults.heal()

    def _account(self) -> None:
        guide = self._guide
        guide.say(f"\nThe console is yours to explore and to break: {self._pipeline.running.console_url}")
        guide.pause("stop the meters and settle the account")
        guide.chapter("The account")
        self._pipeline.finish()
        tally = guide.wait_for(
            "every reading to end", lambda: None if (now := self._pipeline.tally()).unfinished else now
        )
        guide.wait_for("the last buffer to go", lambda: not guide.buffers.device_ids())
        guide.say(counts_line(tally), "bold")
        with self._pipeline.db.read() as tx:
            [(samples,)] = tx.query("SELECT count(*) FROM window_samples")
        expect(tally.completed <= samples <= tally.accepted, "each completed reading to be in its windows once")
        guide.say(f"The windows count {samples:,} readings, and no buffer is left in Redis.")
        guide.say("Go on with `cinga run` and docs/tutorial.md.")

    def _inject(self, kind: str, stage: str, **settings: int) -> None:
        self._faults.start({"kind": kind, "stage": stage, "device": EXAMPLE_DEVICE, **settings})

    def _show_completed(self, stream_id: int) -> Journey:
        journey = self._guide.ending_of(stream_id, "completed")
        run = journey.runs[-1]
        self._guide.screen.print(timeline_view(run))
        stored_a = self._guide.stored_value(stream_id, "measurements_current", "IRMS_R")
        expect(stored_a == _CALIBRATED_A, f"IRMS_R to be {_CALIBRATED_A} A, and found {stored_a}")
        self._guide.say(f"Reading {stream_id} completed. SQL has IRMS_R {stored_a} A: scaled once.", "green")
        self._guide.point_to(stream_id)
        return journey


def _kinds(journey: Journey) -> Counter[str]:
    return Counter(moment.kind for run in journey.runs for moment in run.moments)
