import psycopg
import pytest

from tests.daemon import Daemon
from tests.faults.load import PRICES
from tests.postgres import Postgres


@pytest.fixture
def serve(tmp_path):
    """Starts daemons, each with a folder of its own, and ends any that a test leaves running."""
    daemons = []

    def start(db=None, *args, prices=PRICES, wait=True):
        folder = tmp_path / f"collector{len(daemons)}"
        folder.mkdir()
        daemon = Daemon(folder, prices, args, db=db)
        daemons.append(daemon)
        return daemon.start(wait)

    yield start
    for daemon in daemons:
        if daemon.process is not None and daemon.process.poll() is None:
            daemon.stop()


@pytest.fixture(scope="session")
def stoppable_postgres():
    with Postgres() as server:
        yield server


@pytest.fixture
def own_postgres(stoppable_postgres):
    """A server that a test may stop, since no other kind of test uses it."""
    yield stoppable_postgres
    try:
        stoppable_postgres.new_database()
    except psycopg.OperationalError:
        stoppable_postgres.start()
