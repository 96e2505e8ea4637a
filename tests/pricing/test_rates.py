import decimal
import random
from decimal import Decimal as D

import pytest

from meter.pricing.money import ZERO, exact
from meter.pricing.rates import Flat, Graduated, Package, Step, Tier, Volume
from tests.pricing.books import rate

TIERS = '[{ up_to = 1000, each = "0.01" }, { each = "0.005" }]'
GRADUATED = f"{{ graduated = {TIERS}, included = 100 }}"
VOLUME = f"{{ volume = {TIERS} }}"
PACKAGE = '{ package = 1000, each = "5.00" }'
ALLOWANCE = '{ each = "0.02", included = 250 }'


@pytest.mark.parametrize(
    ("written", "costs"),
    [
        ('"0.0004"', {1000: "0.40"}),
        (ALLOWANCE, {250: "0", 251: "0.02"}),
        (GRADUATED, {100: "0", 101: "0.01", 1100: "10.00", 1101: "10.005"}),
        (VOLUME, {0: "0", 1000: "10.00", 1001: "5.005"}),
        (f"{{ volume = {TIERS}, included = 100 }}", {1100: "10.00", 1101: "5.005"}),
        (PACKAGE, {0: "0", "0.001": "5", 1: "5", 1000: "5", "1000.5": "10", 1001: "10"}),
    ],
)
def test_both_sides_of_every_edge(written, costs):
    for units, cost in costs.items():
        assert rate(written).charge(ZERO, D(units), D(units)) == D(cost)


def unit_price(terms, position, total):
    """The cost of the one unit at that position, worked out apart from the product's way."""
    position, total = position - terms.included, total - terms.included
    if position <= 0:
        return 0
    if isinstance(terms, Flat):
        return terms.each
    if isinstance(terms, Package):
        return terms.each if (position - 1) % terms.size == 0 else 0
    decisive = position if isinstance(terms, Graduated) else total
    return next(tier.each for tier in terms.tiers if tier.up_to is None or decisive <= tier.up_to)


def random_rate(rng):
    def price():
        return D(rng.randrange(1000)) / 1000

    bounds = [*map(D, sorted(rng.sample(range(1, 30), 3))), None]
    tiers, included = tuple(Tier(bound, price()) for bound in bounds), D(rng.choice([0, 1, 7]))
    package = Package(D(rng.randint(1, 9)), price(), included)
    return rng.choice(
        [Flat(price(), included), Graduated(tiers, included), Volume(tiers, included), package]
    )


def test_a_run_costs_what_its_units_cost_one_by_one():
    rng = random.Random(1)
    for _ in range(2000):
        terms = random_rate(rng)
        before, units, later = (rng.randrange(20) for _ in range(3))
        total = before + units + later
        expected = sum(unit_price(terms, before + n + 1, total) for n in range(units))
        assert terms.charge(D(before), D(units), D(total)) == expected


def test_fractional_runs_and_their_working_add_up_in_any_context():
    rng = random.Random(2)
    for _ in range(1000):
        terms = random_rate(rng)
        first, second = (D(rng.randrange(20_000)) / 1000 for _ in range(2))
        total = first + second
        with decimal.localcontext(prec=1):
            parts = terms.charge(ZERO, first, total), terms.charge(first, second, total)
            steps = terms.working(first, second, total)
        assert sum(parts) == terms.charge(ZERO, total, total)
        assert sum(step.amount for step in steps) == parts[1]
        assert all(step.quantity * step.each == step.amount for step in steps)


def test_the_largest_numbers_stay_exact():
    each, units = D("999999999999999.999999999999"), D("9" * 24 + "." + "9" * 40)
    with exact():
        expected = each * units
    assert Flat(each).charge(ZERO, units, units) == expected
    assert Package(D("1e-12"), D(1)).charge(ZERO, units, units) == 10**36


def test_working_reads_like_an_invoice():
    assert rate(GRADUATED).working(ZERO, D(1101), D(1101)) == (
        Step("included", D(100), ZERO, ZERO),
        Step("tier 1, up to 1,000", D(1000), D("0.01"), D(10)),
        Step("tier 2, over 1,000", D(1), D("0.005"), D("0.005")),
    )
    assert rate(PACKAGE).working(D(990), D(20), D(1010)) == (
        Step("in a package already begun", D(10), ZERO, ZERO),
        Step("packages of 1,000", D(1), D(5), D(5)),
    )


@pytest.mark.parametrize(
    ("written", "listed", "linear", "words"),
    [
        ("0.5", "1", True, "0.5 each"),
        (ALLOWANCE, "0.04", False, "250 included, then 0.02 each"),
        (VOLUME, "0.02", False, "volume: 0.01 up to 1,000, 0.005 beyond"),
        ("{ package = 3, each = 1 }", "0.666666666667", False, "1 per package of 3"),
    ],
)
def test_list_amount_and_description(written, listed, linear, words):
    terms = rate(written)
    assert (terms.list_amount(D(2)), terms.linear, terms.describe()) == (D(listed), linear, words)


def test_rates_are_values():
    assert len({rate(VOLUME), rate(VOLUME), rate(f"{{ graduated = {TIERS} }}")}) == 2
