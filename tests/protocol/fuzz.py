"""Fuzz a reader: `python -m tests.protocol.fuzz stream|request [libFuzzer flags]`."""

import gzip
import json
import sys
import tempfile
import zlib
from pathlib import Path

TRAFFIC = Path(__file__).parents[1] / "data" / "sdk-through-nginx.jsonl"
# The parsers are C, so coverage alone would not lead the fuzzer to these.
WORDS = [
    *("data:", "id:", "event:", "retry:", "\r\n", "\ufeff", "NaN", "null", "true", "\\ud800"),
    *("1e99999999999999999999", "9" * 25, "-0", "0.1", "=?base64?", "?=", "[" * 60),
    *('"sleep_until":"2026-12-31T23:59:60+00:00"', '"taskId":"t","status":"completed"'),
    *('"task":{}', '"resultType":"task"', '"isError":true', '"kind":"signal"'),
]


def seeds(target):
    for line in TRAFFIC.read_text(encoding="utf-8").splitlines():
        text = json.loads(line)["request" if target == "request" else "response"].get("body", "")
        raw = text.encode()
        yield from (raw, gzip.compress(raw, mtime=0), zlib.compress(raw), text.encode("utf-16"))


def main():
    import atheris

    with atheris.instrument_imports(include=["meter"]):
        from tests.protocol import invariants

    target, *flags = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        corpus, words = Path(folder, "corpus"), Path(folder, "words")
        corpus.mkdir()
        for number, seed in enumerate(seeds(target)):
            (corpus / str(number)).write_bytes(seed)
        escaped = ("".join(f"\\x{byte:02x}" for byte in word.encode()) for word in WORDS)
        words.write_text("".join(f'"{word}"\n' for word in escaped))
        check = getattr(invariants, f"check_{target}")
        atheris.Setup([sys.argv[0], f"-dict={words}", *flags, str(corpus)], check)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
