from tests.exchanges import as_lines, call

ALL = ("--period", "all")
DEARER = 'currency = "USD"\n[tools]\nsearch = "0.03"\n'


def amount(cli):
    return cli.json("report", *ALL)["total"]["amount"]


def test_pricing_a_tool_releases_its_calls_and_leaves_the_others(cli):
    cli.run("import", "-", stdin=as_lines([call(), call("new")]))
    assert "'new' has no price, and 1 call" in cli.run("prices", "check", "prices.toml").stderr
    cli.run("prices", "set", "prices.toml", "new", "0.5")
    cli.run("prices", "set", "prices.toml", "search", "9")
    assert "1 call changed status or price" in cli.run("prices", "publish", "prices.toml").stderr
    assert amount(cli) == "0.51"
    assert [row["in_force"] for row in cli.json("prices", "history")] == [False, True]
    assert '"9"  # our best seller' in cli.run("prices", "show").stdout
    assert [row["key"] for row in cli.json("prices", "diff", "1", "current")] == [
        "tools.new",
        "tools.search",
    ]


def test_publishing_the_same_book_makes_no_version(cli):
    text = (cli.folder / "prices.toml").read_text()
    windows = cli.write("saved.toml", "\ufeff" + text.replace("\n", "\r\n"))
    assert "in force already" in cli.run("prices", "publish", windows).stderr


def test_an_edit_keeps_the_way_the_file_was_saved(cli):
    saved = '\ufeffcurrency = "USD"\r\n[tools]\r\na = "1" # why\r\nb = "2"\r\n'
    cli.run("prices", "unset", cli.write("book.toml", saved), "b")
    cli.run("prices", "set", "book.toml", "a", "3")
    assert (
        cli.folder / "book.toml"
    ).read_bytes().decode() == '\ufeffcurrency = "USD"\r\n[tools]\r\na = "3" # why\r\n'
    assert "negative" in cli.run("prices", "set", "book.toml", "a", "-1", status=2).stderr
    assert (
        "no plan" in cli.run("prices", "set", "book.toml", "a", "1", "--plan", "x", status=2).stderr
    )


def test_a_bad_book_is_refused_with_its_line(cli):
    bad = cli.write("bad.toml", 'currency = "USD"\n[tools]\nsearch = "0,002"\n')
    assert cli.run("prices", "check", bad, status=1).stderr.startswith("bad.toml:3: tools.search:")
    assert cli.run("prices", "publish", bad, status=2).stderr.startswith("bad.toml:3:")


def test_publishing_for_the_past_shows_what_it_moves(cli):
    cli.run(
        "import", "-", stdin=as_lines(call(time=f"2026-03-0{day}T10:00:00Z") for day in (1, 2, 3))
    )
    publish = ("prices", "publish", cli.write("dearer.toml", DEARER), "--effective", "2026-03-02")
    effect = "This moves 2 calls. Usage goes from 0.03 USD to 0.07 USD (+0.04)."
    assert effect in cli.run(*publish, "--dry-run").stderr
    assert amount(cli) == "0.03"
    assert effect in cli.run(*publish).stderr
    assert amount(cli) == "0.07"


def test_a_closed_month_fixes_its_prices_currency_and_zone(cli):
    cli.run("import", "-", stdin=as_lines([call()]))
    cli.run("invoice", "close", "--period", "2026-03")
    for book, flags, cause in [
        (DEARER, ("--effective", "2026-03-31"), "2026-03 is closed"),
        (DEARER.replace("USD", "EUR"), (), "currency: is fixed"),
        ('timezone = "Asia/Tokyo"\n' + DEARER, (), "timezone: is fixed"),
    ]:
        assert (
            cause
            in cli.run("prices", "publish", cli.write("b.toml", book), *flags, status=1).stderr
        )


def test_a_new_currency_must_replace_the_old_everywhere(cli):
    cli.run("import", "-", stdin=as_lines([call()]))
    euros = cli.write("euros.toml", DEARER.replace("USD", "EUR"))
    assert "--effective beginning" in cli.run("prices", "publish", euros, status=1).stderr
    cli.run("prices", "publish", euros, "--effective", "beginning")
    report = cli.json("report", *ALL)
    assert (report["currency"], report["total"]["amount"]) == ("EUR", "0.03")


def test_a_new_time_zone_moves_calls_between_months(cli):
    cli.run("import", "-", stdin=as_lines([call(time="2026-03-31T20:00:00Z")]))
    cli.run("prices", "publish", cli.write("tokyo.toml", 'timezone = "Asia/Tokyo"\n' + DEARER))
    assert [row["month"] for row in cli.json("report", "--by", "month", *ALL)["rows"]] == [
        "2026-04"
    ]
    cli.run("audit")


def test_a_plan_in_use_cannot_be_dropped(cli):
    cli.run("prices", "publish", cli.write("plans.toml", DEARER + '[plans.pro]\nfee = "1"'))
    cli.run("customers", "set", "acme", "--plan", "pro")
    assert "acme is on it" in cli.run("prices", "publish", "prices.toml", status=1).stderr


def test_simulate_counts_what_it_cannot_price(cli):
    cli.run("import", "-", stdin=as_lines([call(), call("new")]))
    done = cli.run("prices", "simulate", cli.write("dearer.toml", DEARER), *ALL)
    assert "1 call could not be priced" in done.stderr
    total = cli.json("prices", "simulate", "dearer.toml", *ALL)["total"]
    assert (total["actual"], total["simulated"], total["difference"]) == ("0.01", "0.03", "0.02")


def test_init_lists_called_tools_and_never_overwrites(cli):
    cli.run("import", "-", stdin=as_lines([call("météo")]))
    cli.run("prices", "init", "new.toml", "--from-usage")
    assert "météo" in (cli.folder / "new.toml").read_text(encoding="utf-8")
    cli.run("prices", "check", "new.toml")
    assert "exists already" in cli.run("prices", "init", "new.toml", status=2).stderr
    assert '"$schema"' in cli.run("prices", "schema").stdout


def test_set_drops_an_allowance_only_when_told_to(cli):
    book = cli.write("b.toml", 'currency = "USD"\n[tools]\nt = { each = "0.02", included = 250 }\n')
    assert "--replace" in cli.run("prices", "set", book, "t", "0.05", status=1).stderr
    assert "t is 0.05 each" in cli.run("prices", "set", book, "t", "0.05", "--replace").stderr


def test_a_new_fee_never_reaches_into_a_closed_month(cli):
    plan = DEARER + '[plans.pro]\nfee = "49"'
    cli.run("prices", "publish", cli.write("b.toml", plan))
    cli.run("customers", "set", "acme", "--plan", "pro", "--from", "2026-03-01")
    cli.run("invoice", "close", "--period", "2026-03")
    dearer = cli.write("b.toml", plan.replace("49", "99"))
    cli.run("prices", "publish", dearer, "--effective", "2026-04-01")
    assert cli.json("invoice", "preview", "--period", "2026-04")[0]["total"] == "99.00"


def test_the_effect_includes_held_calls_of_closed_months(cli):
    cli.run("import", "-", stdin=as_lines([call("new"), call("new", time="2026-04-02T00:00:00Z")]))
    cli.run("invoice", "close", "--period", "2026-03", "--allow-held")
    cli.run("prices", "set", "prices.toml", "new", "2")
    said = cli.run("prices", "publish", "prices.toml", "--dry-run").stderr
    assert "moves 2 calls. Usage goes from 0 USD to 4 USD" in said
    assert "1 call in closed months" in said
