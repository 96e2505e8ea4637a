"""Finding the real programs that tests run against."""

import os
import shutil
import socket

import pytest

SYSTEM_FOLDERS = ["/usr/sbin", "/usr/local/sbin"]


def missing(what):
    """Skip on a developer's machine; fail in CI, which must install everything."""
    if os.environ.get("CI"):
        pytest.fail(f"{what} is not installed, and CI needs it")
    pytest.skip(f"{what} is not installed")


def program(name, *folders):
    path = os.pathsep.join([os.environ.get("PATH", ""), *SYSTEM_FOLDERS, *map(str, folders)])
    return shutil.which(name, path=path) or missing(name)


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
