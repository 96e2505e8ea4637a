"""The complete nginx set-up: the mirror, and njs logging the responses."""

from contextlib import contextmanager

from tests.e2e.shop import Shop, serving
from tests.proxies.rig import proxy

ACME = {"X-Customer": "acme"}


@contextmanager
def through_njs(daemon, *flags, log=True, **transport):
    shop = Shop(**transport)
    recipe = ["--responses", "--keep-argument", "pages", "--customer-from", "$http_x_customer"]
    with (
        serving(shop.app) as port,
        proxy("nginx", port, daemon.tap_port, *recipe, *flags, log=log) as front,
    ):
        yield front, shop
        shop.go_on.set()
