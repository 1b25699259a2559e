"""The metering settings in SQL. A version never changes, so a run that is pinned to one cannot mix two CT ratios."""

from functools import lru_cache

from pipeline.config.device import DeviceSettings
from pipeline.config.metering import Metering
from pipeline.ledger.tally import lock_tally, read_tally, save_tally
from pipeline.ports import Database, Transaction
from pipeline.runs import Run, config_version_of
from pipeline.sql.schema import CONFIGS


def _stored_text(tx: Transaction, version: int) -> str:
    if version == 0:
        return Metering().to_json()
    return str(tx.query("SELECT settings FROM configs WHERE version = ?", version)[0][0])


def register(db: Database, metering: Metering, now_us: int) -> int:
    """Make these the settings of every run admitted from now on. Returns their version."""
    text = metering.to_json()
    with db.write() as tx:
        tally = lock_tally(tx)
        if _stored_text(tx, tally.config_version) != text:
            tally.config_version += 1
            tx.insert(CONFIGS, [(tally.config_version, now_us, text)])
            save_tally(tx, tally)
    return tally.config_version


class ConfigVersions:
    """Reads versions when they are first needed, so it must not be asked inside a transaction."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self.get = lru_cache(maxsize=8)(self._read)

    def of(self, run: Run) -> DeviceSettings:
        return self.get(config_version_of(run.trace_id)).for_device(run.device_id)

    def newest(self) -> Metering:
        with self._db.read() as tx:
            version = read_tally(tx).config_version
        return self.get(version)

    def _read(self, version: int) -> Metering:
        with self._db.read() as tx:
            return Metering.from_json(_stored_text(tx, version))
