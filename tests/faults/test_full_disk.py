"""With nowhere to write, the tap answers 503, and recovers by itself when there is room."""

import os
import resource
import subprocess
from contextlib import contextmanager

import pytest

from tests.daemon import eventually
from tests.exchanges import call
from tests.faults.load import (
    Load,
    assert_billed_once,
    get,
    metrics,
    mirror,
    post,
    wait_until_drained,
)


class SmallDisk:
    """A real file system of 16 MiB."""

    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def full(self, daemon):
        ballast = self.folder / "ballast"
        with ballast.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
            for _ in range(8192):
                file.write(bytes(4096))
        yield
        ballast.unlink()


class FileSizeLimit(SmallDisk):
    """Needs no privilege: every write of the daemon's to a file fails."""

    @contextmanager
    def full(self, daemon):
        pid = daemon.process.pid
        before = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, before[1]))
        yield
        resource.prlimit(pid, resource.RLIMIT_FSIZE, before)


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]
    if os.geteuid() or subprocess.run(mount, capture_output=True).returncode:
        yield FileSizeLimit(folder)
        return
    yield SmallDisk(folder)
    subprocess.run(["umount", "--lazy", folder], check=True)


def assert_refusing(daemon, load):
    eventually(lambda: load.answers[503] >= 20)
    for response in (mirror(daemon, call("x" * 1000)), post(daemon, [call()] * 200)):
        assert (response.status, response.getheader("Retry-After")) == (503, "1")
    eventually(lambda: get(daemon, "/readyz").status == 503)
    assert get(daemon, "/healthz").status == 200


def assert_recovered(daemon, load):
    wait_until_drained(daemon)
    load.resend(daemon)
    wait_until_drained(daemon)
    assert get(daemon, "/readyz").status == 200
    assert set(load.answers) == {204, 503}
    assert metrics(daemon)["meter_tap_requests_total{outcome=unavailable}"] >= 20
    assert metrics(daemon)["meter_spool_set_aside_files"] == 0
    assert_billed_once(daemon.db, load.acknowledged)


def test_a_full_disk_under_sqlite_and_its_spool(disk, serve):
    load, daemon = Load(), serve(disk.folder / "meter.db")
    with load.on(daemon):
        load.wait_for(50)
        with disk.full(daemon):
            assert_refusing(daemon, load)
        load.wait_for(50)
    assert_recovered(daemon, load)


def test_a_full_spool_disk_matters_only_while_postgres_is_down(disk, serve, own_postgres):
    load, daemon = Load(), serve(own_postgres.new_database(), "--spool", disk.folder / "spool")
    with load.on(daemon):
        with disk.full(daemon):
            load.wait_for(50)
            own_postgres.stop()
            assert_refusing(daemon, load)
        load.wait_for(50)
        own_postgres.start()
    assert_recovered(daemon, load)


def test_the_spool_stops_at_its_limit(serve, own_postgres):
    load, daemon = Load(), serve(own_postgres.new_database(), "--max-spool", "16KiB")
    own_postgres.stop()
    with load.on(daemon):
        assert_refusing(daemon, load)
    assert 14 << 10 < metrics(daemon)["meter_spool_bytes"] <= 16 << 10
    assert "the spool is at its limit of 16384 bytes" in daemon.log
    own_postgres.start()
    assert_recovered(daemon, load)
