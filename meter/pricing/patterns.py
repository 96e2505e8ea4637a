"""Name patterns, in which `*` stands for any run of characters and nothing else is special."""

WILDCARD = "*"


def matches(pattern: str, name: str) -> bool:
    """Each piece is taken at its first occurrence, which is always safe: nothing backtracks."""
    if WILDCARD not in pattern:
        return pattern == name
    head, *middle, tail = pattern.split(WILDCARD)
    at, end = len(head), len(name) - len(tail)
    if at > end or not name.startswith(head) or not name.endswith(tail):
        return False
    for piece in middle:
        at = name.find(piece, at, end)
        if at < 0:
            return False
        at += len(piece)
    return True


def precedence(pattern: str) -> tuple[int, int, str]:
    """Sorts the winner first: the longer, then the one with fewer stars, then by code point."""
    return -len(pattern), pattern.count(WILDCARD), pattern


def covers(pattern: str, other: str) -> bool:
    """Whether `pattern` matches every name that `other` does."""
    # No piece of a pattern holds a star, so only a star can match one of the other's.
    return matches(pattern, other)


def overlap(first: str, second: str) -> bool:
    """Whether some name matches both patterns. Their stars absorb all but the two ends."""
    one, two = first.split(WILDCARD), second.split(WILDCARD)
    heads_agree = one[0].startswith(two[0]) or two[0].startswith(one[0])
    return heads_agree and (one[-1].endswith(two[-1]) or two[-1].endswith(one[-1]))
