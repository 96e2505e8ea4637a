"""Reads what a book says under one name: its rates, variants and switches."""

from decimal import Decimal

from meter.pricing.book import MAX_WHEN_LENGTH, SWITCHES, Entry, Variant, variant_name
from meter.pricing.checker import Checker, Table, kind_of, likely, unknown_key
from meter.pricing.money import ONE, ZERO, plain
from meter.pricing.quoting import Place, shown
from meter.pricing.rates import Flat, Graduated, Package, Rate, Tier, Volume

RATE_KEYS = ("each", "graduated", "volume", "package", "included")
TIER_KEYS = ("up_to", "each")
VARIANT_KEYS = ("when", "price")
PER_KEYS = ("arguments", "usage")
# A rate can stand wherever a price does, so its keys may sit directly in an entry.
ENTRY_KEYS = ("price", "variants", "per", *SWITCHES, *RATE_KEYS)

_FREE = Flat(ZERO)


def read_entry(check: Checker, value: object, place: Place) -> Entry:
    if not isinstance(value, dict):
        return Entry(Flat(check.amount(value, place)))
    unknown = [key for key in value if key not in ENTRY_KEYS]
    for key in unknown:
        if len(unknown) == len(value):
            _refuse_dotted_name(check, place, key, value[key])
        else:
            check.refuse((*place, key), unknown_key(key, ENTRY_KEYS))
    per = _read_per(check, value["per"], (*place, "per")) if "per" in value else {}
    inline_rate = {key: value[key] for key in RATE_KEYS if key in value}
    price: Rate = _FREE
    if "price" in value:
        price = read_rate(check, value["price"], (*place, "price"))
        for key in inline_rate:
            form = 'price = { each = "0.02", included = 250 }'
            check.refuse((*place, key), f"belongs inside the price, as in {form}")
    elif inline_rate:
        price = read_rate(check, inline_rate, place)
    elif "per" not in value and not unknown:
        check.missing(place, 'has no price. Add one such as price = "0.01", or "0" if it is free')
    switches = {key: check.switch(value[key], (*place, key)) for key in SWITCHES if key in value}
    variants = _read_variants(check, value.get("variants", []), (*place, "variants"))
    return Entry(price, variants, per, **switches)


def read_rate(check: Checker, value: object, place: Place) -> Rate:
    if not isinstance(value, dict):
        return Flat(check.amount(value, place))
    check.table(value, place, RATE_KEYS)
    included = check.amount(value.get("included", 0), (*place, "included"))
    kinds = [key for key in value if key in ("graduated", "volume", "package")]
    for extra in kinds[1:]:
        check.refuse((*place, extra), f"a rate is either {kinds[0]} or {extra}, not both")
    if kinds and kinds[0] != "package":
        if "each" in value:
            check.refuse((*place, "each"), f"in a {kinds[0]} rate, each belongs inside the tiers")
        tiers = _read_tiers(check, value[kinds[0]], (*place, kinds[0]))
        if len(tiers) == 1:
            return Flat(tiers[0].each, included)
        return Graduated(tiers, included) if kinds[0] == "graduated" else Volume(tiers, included)
    misspelled = any(key not in RATE_KEYS for key in value) and "each" not in value
    each = ONE if misspelled else _read_each(check, value, place)
    if not kinds:
        return Flat(each, included)
    size = check.amount(value["package"], (*place, "package"))
    if not size:
        check.refuse((*place, "package"), "a package must hold more than 0 units")
    return Package(size, each, included)


def _refuse_dotted_name(check: Checker, place: Place, key: str, value: object) -> None:
    """TOML reads `files.read = "0.01"` as a table `files` with a key that no entry has."""
    parts = [str(place[-1]), key]
    while isinstance(value, dict) and value and not value.keys() & ENTRY_KEYS:
        part, value = next(iter(value.items()))
        parts.append(part)
    cause = unknown_key(key, ENTRY_KEYS) if likely(key, ENTRY_KEYS) else "unknown key."
    form = f"{shown('.'.join(parts))} = {shown(value) if isinstance(value, str) else '...'}"
    check.refuse((*place, key), f"{cause} A name with a dot in it needs quotes: {form}")


def _read_each(check: Checker, table: Table, place: Place) -> Decimal:
    if check.has(table, "each", place, '"0.01"'):
        return check.amount(table["each"], (*place, "each"))
    return ONE


def _read_tiers(check: Checker, value: object, place: Place) -> tuple[Tier, ...]:
    if value == []:
        check.refuse(place, "needs at least one tier")
    tiers = []
    floor = ZERO
    for at, table in check.tables(value, place, TIER_KEYS):
        up_to = None
        if isinstance(value, list) and table is value[-1]:
            if "up_to" in table:
                cause = "the last tier must have no up_to, or units past it would have no price"
                check.refuse((*at, "up_to"), cause)
        elif check.has(table, "up_to", at, "1000; only the last tier has none"):
            up_to = check.number(table["up_to"], (*at, "up_to"))
        if up_to is not None:
            if up_to <= floor:
                cause = f"tiers are out of order: {plain(up_to)} must be above {plain(floor)}"
                check.refuse((*at, "up_to"), cause)
            floor = up_to
        tiers.append(Tier(up_to, _read_each(check, table, at)))
    return tuple(tiers)


def _read_variants(check: Checker, value: object, place: Place) -> tuple[Variant, ...]:
    variants = []
    for at, table in check.tables(value, place, VARIANT_KEYS):
        when: dict[str, str] = {}
        price: Rate = _FREE
        if check.has(table, "when", at, '{ quality = "hd" }'):
            when = _read_when(check, table["when"], (*at, "when"))
        if check.has(table, "price", at, '"0.08"'):
            price = read_rate(check, table["price"], (*at, "price"))
        variants.append(Variant(variant_name(when), when, price))
    return tuple(variants)


def _read_when(check: Checker, value: object, place: Place) -> dict[str, str]:
    if value == {}:
        check.missing(place, 'needs at least one argument, such as { quality = "hd" }')
    when = {}
    for name, wanted in check.table(value, place).items():
        at = (*place, name)
        check.name(name, at)
        if not isinstance(wanted, str | int):
            found = kind_of(wanted).replace("a number", "a number with a point")
            cause = "only a top-level argument's text, whole number, true or false can be matched"
            check.refuse(at, f"{cause}, not {found}")
        elif (
            len(wanted) > MAX_WHEN_LENGTH
            if isinstance(wanted, str)
            else abs(wanted) >= 10 ** (MAX_WHEN_LENGTH - 1)
        ):
            check.refuse(at, f"is longer than {MAX_WHEN_LENGTH} characters")
        else:
            when[name] = wanted if isinstance(wanted, str) else str(wanted).lower()
    return when


def _read_per(check: Checker, value: object, place: Place) -> dict[str, Rate]:
    form = 'needs a quantity, such as per.arguments.pages = "0.01"'
    if value == {}:
        check.missing(place, form)
    per = {}
    for origin, rates in check.table(value, place, PER_KEYS).items():
        if origin not in PER_KEYS:
            continue
        if rates == {}:
            check.missing((*place, origin), form)
        for name, rate in check.table(rates, (*place, origin)).items():
            check.name(name, (*place, origin, name))
            per[f"{origin}.{name}"] = read_rate(check, rate, (*place, origin, name))
    return dict(sorted(per.items()))
