import doctest
import re
from pathlib import Path

from meter import protocol

PAGE = (Path(__file__).parents[2] / "docs" / "protocol.md").read_text(encoding="utf-8")


def test_the_examples_run():
    examples = "\n".join(re.findall(r"```pycon\n(.*?)```", PAGE, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(examples, {}, "protocol.md", None, 0)
    failed, attempted = doctest.DocTestRunner().run(test)
    assert attempted > 0
    assert failed == 0


def test_every_public_name_is_documented():
    assert [name for name in protocol.__all__ if not re.search(rf"\b{name}\b", PAGE)] == []
