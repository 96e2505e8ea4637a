import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meter.protocol import Event
from tests.protocol.invariants import cut, read_events

PIECES = [b"data", b"id", b"event", b":", b" ", b"\r", b"\n", b"\r\n", b"\xef\xbb\xbf", b"\xe5\xa4"]
streams = st.lists(st.sampled_from([*PIECES, b"data: x"]) | st.binary(max_size=3)).map(b"".join)


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_fields_comments_and_line_ends(newline):
    lines = [b"\xef\xbb\xbfid: 7", b"", b": ping", b"", b"retry: 5", b"event: note", b"data:  a"]
    lines += [b"data", b"data:b:c", b"", b"id: a\0", b"data:", b"", b"what: ever", b""]
    events = [Event(None, id="7"), Event(b" a\n\nb:c", "note"), Event(b"")]
    stream = newline.join(lines)
    assert read_events([stream]) == (events, None, 1)
    assert read_events(cut(stream, range(len(stream)))) == (events, None, 1)


def test_other_line_separators_are_data():
    data = "a\u2028b\x85c\x0bd\x0ce".encode()
    assert read_events([b"data: " + data + b"\n\n"]) == ([Event(data)], None, 0)


@pytest.mark.parametrize("end", [b"", b"\n", b"\r", b"\r\n", b"\nda"])
def test_a_stream_that_ends_inside_an_event(end):
    assert read_events([b"data: a" + end]) == ([], Event(b"a", terminated=False), 0)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(streams, st.lists(st.integers(0, 200)))
def test_any_chunking_gives_the_same_answer(stream, points):
    whole = read_events([stream])
    assert read_events(cut(stream, points)) == whole
    assert read_events(cut(stream, range(len(stream)))) == whole
