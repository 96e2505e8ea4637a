import csv
import io
import subprocess
import sys

import pytest
import typer

from meter.cli.app import app
from tests.cli.runner import Runner
from tests.exchanges import as_lines, call

HOSTILE = [
    "=cmd|' /C calc'!A0",
    "a\0b",
    "\x1b[2J\x9b",
    'say "hi", ok',
    "+1",
    "x;=1+1",
    "a\nb",
    "\ud800",
    "\u202e",
]


def commands(command=None, path=()):
    command = command or typer.main.get_command(app)
    yield path
    for name, member in getattr(command, "commands", {}).items():
        yield from commands(member, (*path, name))


@pytest.mark.parametrize("path", list(commands()), ids=" ".join)
def test_every_command_has_an_example(tmp_path, path):
    text = " ".join(Runner(tmp_path).run(*path, "--help").stdout.split())
    assert " ".join(("meter", *path)) in text.partition("Example:")[2]


def test_help_does_not_load_the_daemon():
    script = "import sys, meter.cli.app; print(*{name.split('.')[0] for name in sys.modules})"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert "typer" in loaded.stdout.split()
    assert not {"aiohttp", "sqlalchemy", "alembic"} & set(loaded.stdout.split())


@pytest.mark.parametrize(
    "command",
    ["report", "calls", "explain x", "audit", "prices show", "customers list", "invoice preview"],
)
def test_reading_creates_no_database(tmp_path, command):
    assert "no database" in Runner(tmp_path).run(*command.split(), status=2).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["report", "--by", "colour"], "by: 'colour' is not one of customer"),
        (["calls", "--status", "paid"], "status: 'paid'"),
        (["calls", "--reason", "unprised"], "reason: 'unprised'"),
        (["explain", "nothing"], "no call with the id"),
        (["prices", "show", "7"], "no version 7"),
        (["import", "absent.jsonl"], "absent.jsonl: there is no such file"),
        (["import", "-", "--max-body", "big"], "max-body: 'big' is not a size"),
        (["report", "--db", "prices.toml"], "not a database"),
        (["report", "--db", "mysql://host/x"], "not supported"),
        (["import", "-", "--db", "absent/meter.db"], "does not exist"),
    ],
)
def test_a_mistake_exits_2_with_its_cause(cli, args, message):
    assert message in cli.run(*args, status=2).stderr


@pytest.mark.parametrize("command", ["report", "calls"])
def test_hostile_names_stay_text(cli, command):
    cli.run("import", "-", stdin=as_lines(call(name, customer=name) for name in HOSTILE))
    table = cli.run(command, "--period", "all").stdout
    assert all(line.isprintable() for line in table.split("\n"))
    assert "\\x1b[2J" in table
    text = cli.run(command, "--period", "all", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(text)))
    assert len(rows) == len(HOSTILE)
    assert {"'=cmd|' /C calc'!A0", 'say "hi", ok', "'+1", "x;'=1+1"} <= {
        row["tool"] for row in rows
    }
    assert all(cell.isprintable() for row in rows for cell in row.values())
