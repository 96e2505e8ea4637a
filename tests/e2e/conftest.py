import pytest

from tests.daemon import Daemon
from tests.e2e.shop import PRICES, Shop, serving


@pytest.fixture
def shop():
    shop = Shop()
    with serving(shop.app) as shop.port:
        yield shop
        shop.go_on.set()


@pytest.fixture
def daemon(tmp_path):
    with Daemon(tmp_path, prices=PRICES) as running:
        yield running
