import pytest

from cinga.deployment import Deployment
from cinga.secrets import redact
from cinga.settings import amend_settings, apply_settings
from pipeline.config.file import load_config, parse_config
from pipeline.config.versions import ConfigVersions
from pipeline.errors import InputError
from pipeline.sql.sqlite import SqliteDatabase
from pipeline.times import parse_time


def load(tmp_path, text):
    (tmp_path / "cinga.toml").write_text(text)
    return load_config(tmp_path / "cinga.toml")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[obsrver]", "obsrver: unknown key"),
        ("[observer]\nmax_retries = 3", "observer.max_retries: unknown key"),
        ("[observer]\nbackoff_sec = []", "observer.backoff_sec"),
        ("[defaults]\nct_ratio = 0", "defaults.ct_ratio"),
        ("[defaults]\nct_ratio = nan", "defaults.ct_ratio"),
        ("[defaults]\nct_ratio = true", "defaults.ct_ratio"),
        ('[devices.A]\nct_ratio = "100/0"', 'devices."A".ct_ratio'),
        ('[devices.A]\ntimezone = "Mars/Olympus"', "Mars/Olympus"),
        ("[devices.A]\nct = 20", 'devices."A".ct: unknown key'),
        ("[devices.a]\n[devices.A]", "A is listed twice"),
        ("[devices.A.gain]\nSTATUS = 2", "STATUS"),
        (f"[devices.A]\nct_ratio = {10**20}", "devices.A.ct_ratio"),
        (f"[observer]\nmax_retry = {2**63}", "observer.max_retry"),
        ("[[devices.A.changes]]\nfrom = 20260601", "changes.0.from"),
        ('[[devices.A.changes]]\nfrom = "2026"', "changes.0.from"),
        ("[defaults\n", "line 1"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(tmp_path, text, cause):
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert cause in str(caught.value)
    assert "\n" not in str(caught.value)


def test_a_device_overrides_the_defaults_and_a_change_applies_from_its_time(tmp_path):
    text = """
        [defaults]
        ct_ratio = 2
        vt_ratio = 3
        [devices."abc"]
        ct_ratio = "100/5"
        [[devices."abc".changes]]
        from = 2026-06-01T00:00:00Z
        ct_ratio = 40
    """
    metering, change_us = load(tmp_path, text).metering, parse_time("2026-06-01T00:00:00Z")
    before, after = (metering.for_device("ABC").calibration_at(at_us) for at_us in (change_us - 1, change_us))
    assert (before.ct_ratio, before.vt_ratio, after.ct_ratio, after.vt_ratio) == (20, 3, 40, 3)
    assert metering.for_device("OTHER").calibration_at(change_us).ct_ratio == 2


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@localhost:6379/0",
        "postgresql://cinga:hunter2@localhost/cinga",
        "postgresql://cinga:a@b/hunter2@localhost/cinga",
        "postgresql://localhost/cinga?password=hunter2&sslmode=require",
        "postgresql://localhost/cinga?sslpassword=hunter2",
    ],
)
def test_no_password_is_printed(url):
    assert "hunter2" not in redact(url)
    assert "localhost" in redact(url)


def test_stored_settings_survive_a_command_that_does_not_name_them(tmp_path):
    def ratios_after(change, written, *arguments):
        change(Deployment(tmp_path, written and parse_config(written)), db, *arguments)
        newest = ConfigVersions(db).newest()
        return [newest.for_device(device).ct_ratio for device in ("A", "B", "SIM")]

    db, both = SqliteDatabase(None, 0), {"devices": {"A": {"ct_ratio": 2}, "B": {"ct_ratio": 3}}}
    assert ratios_after(apply_settings, both, {"SIM": {"ct_ratio": 20}, "B": {"ct_ratio": 9}}) == [2, 3, 20]
    assert ratios_after(apply_settings, None, {"SIM": {"ct_ratio": 40}}) == [2, 3, 40]
    assert ratios_after(amend_settings, {"devices": {"A": {"ct_ratio": 5}}}) == [5, 3, 40]
    assert ratios_after(amend_settings, {"defaults": {}}, ["A"]) == [1, 3, 40]
    assert ratios_after(apply_settings, {"defaults": {}}) == [1, 9, 40]
    assert ratios_after(apply_settings, {"defaults": {"ct_ratio": 7}}) == [7, 9, 40]
    assert ratios_after(amend_settings, {"devices": {"B": {"ct_ratio": 3}}}) == [7, 3, 40]
    assert ratios_after(amend_settings, {"devices": {"A": {"ct_ratio": 4}}}, ["A"]) == [4, 3, 40]
