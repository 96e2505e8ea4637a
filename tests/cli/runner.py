"""The command line in this process, which is a hundred times quicker than starting one."""

import contextlib
import io
import os
import sys
import tempfile
from types import SimpleNamespace
from unittest import mock

from meter.cli import main
from tests.daemon import Cli


class Runner(Cli):
    def write(self, name, content):
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return name

    def run(self, *args, stdin="", status=0):
        out, err, code = io.StringIO(), io.StringIO(), 0
        with tempfile.TemporaryFile("w+", encoding="utf-8") as given:
            given.write(stdin)
            given.seek(0)
            with (
                mock.patch.multiple(
                    sys, argv=["meter", *map(str, args)], stdin=given, stdout=out, stderr=err
                ),
                mock.patch.dict(os.environ, self.env, clear=True),
                contextlib.chdir(self.folder),
            ):
                try:
                    main()
                except SystemExit as stop:
                    code = stop.code or 0
        assert status in (None, code), f"exit {code}: {err.getvalue()}"
        return SimpleNamespace(returncode=code, stdout=out.getvalue(), stderr=err.getvalue())
