"""What a user installs does the main job, away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.exchanges import DATA
from tests.programs import program

ROOT = Path(__file__).parent.parent
SHIPPED = ["meter", "migrations", "pricebooks", "pyproject.toml", "README.md", ".gitignore"]


def run(*command, cwd):
    env = {
        k: v for k, v in os.environ.items() if not k.startswith(("METER_", "GIT_", "PYTHONPATH"))
    }
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", "dist", ".", cwd=source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Everything"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_bills_recorded_traffic(tmp_path, package):
    source, scripts = tmp_path / "source", tmp_path / "venv" / "bin"
    source.mkdir()
    for name in SHIPPED:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    run(scripts / "pip", "install", "--no-compile", package(source), cwd=tmp_path)
    shutil.rmtree(source)

    def meter(*args):
        return run(scripts / "meter", *args, cwd=tmp_path)

    meter("prices", "publish", DATA / "sdk-prices.toml")
    meter("import", DATA / "sdk-through-nginx.jsonl")
    report = json.loads(meter("report", "--period", "all", "--format", "json"))
    assert report["total"]["amount"] == "2.828"
    assert "globex" in meter("invoice", "preview", "--period", "2026-12", "--format", "html")
    assert "js_import" in meter(
        "proxy-config", "nginx", "--upstream", "http://127.0.0.1:1", "--responses"
    )
    assert json.loads(meter("prices", "schema"))["type"] == "object"
    run(
        scripts / "python",
        "-c",
        "import meter.web.app, meter.collector.daemon, meter.asgi",
        cwd=tmp_path,
    )
    (packages,) = scripts.parent.glob("lib/*/site-packages")
    assert (packages / "meter" / "pricebooks" / "starter.toml").exists()
    assert not (packages / "migrations").exists()
