import pytest

from tests.export.stripe_stand_in import StandIn


@pytest.fixture
def stripe(monkeypatch):
    # A proxy from the environment would take the requests off this machine.
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with StandIn() as stand_in:
        yield stand_in
