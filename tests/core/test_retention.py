from contextlib import closing

from click.testing import CliRunner

from cinga.cli import cli
from pipeline.config.file import Config
from pipeline.ledger.intake import Fate
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import SECOND_US
from simulator.clocks import VirtualClock
from simulator.local import LocalPipeline
from tests.core.bench import START_US, Bench, failing, packet

DAY_US = 86_400 * SECOND_US


def test_only_what_is_old_and_completed_is_pruned_and_its_resend_is_still_a_duplicate():
    stages = failing("rule", retryable=False, device="FAILED"), failing("window", device="OPEN")
    bench = Bench(*stages, retention={"ledger_days": 2}, observer={"backoff_sec": [1e7]})
    bench.send(packet("OLD"), packet("FAILED"), packet("OPEN"), packet("OPEN", 1), {"old": "reject"})
    bench.work()
    bench.clock.skip_to(START_US + DAY_US)
    bench.send(packet("NEW"), {"new": "reject"})
    bench.work()
    bench.clock.skip_to(START_US + 2 * DAY_US + 1)
    bench.work()
    assert bench.rows("SELECT device_id FROM packets") == [("FAILED",), ("OPEN",), ("OPEN",), ("NEW",)]
    assert bench.rows("SELECT device_id FROM runs") == [("FAILED",), ("NEW",)]
    assert bench.rows("SELECT packet FROM rejects") == [(b'{"new":"reject"}',)]
    assert ("OLD",) in bench.rows("SELECT device_id FROM measurements_current")
    assert bench.send(packet("OLD")) == [(Fate.DUPLICATE, 1)]
    assert bench.tally().completed == 2


def test_only_the_newest_traces_are_kept():
    bench = Bench(retention={"traces": 3})
    bench.send(*(packet(second=second) for second in range(10)))
    bench.wait(31)
    assert bench.rows("SELECT stream_id FROM traces JOIN runs USING (trace_id) ORDER BY 1") == [(8,), (9,), (10,)]


def test_reprocess_refuses_a_pruned_range_and_takes_the_rest(tmp_path):
    clock = VirtualClock(START_US)
    with closing(SqliteDatabase(tmp_path / "cinga.db", START_US)) as db:
        with closing(LocalPipeline(db, Config(), clock)) as pipeline:
            pipeline.accept(pipeline.parse([packet()]))
            pipeline.drain()
            clock.skip_to(START_US + 91 * DAY_US)
            pipeline.accept(pipeline.parse([packet(second=60)]))
            pipeline.drain()
        (tmp_path / "new.toml").write_text("[defaults]\nct_ratio = 10\n[retention]\nledger_days = 36500")
        command = ["reprocess", "--device", "a", "--data-dir", str(tmp_path), "--config", str(tmp_path / "new.toml")]
        refused = CliRunner().invoke(cli, command)
        assert (refused.exit_code, "pruned packets of A up to 2026-03-12T09:00:00Z" in refused.stderr) == (2, True)
        assert CliRunner().invoke(cli, [*command, "--from", "2026-03-12T09:00:01Z"]).exit_code == 0
        with db.read() as tx:
            assert tx.query("SELECT data ->> 'IRMS_R' FROM measurements_current") == [(12.6286,), (126.286,)]
