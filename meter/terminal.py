"""Making anyone's text safe to print."""


def printable(text: str) -> str:
    """Control, invisible and direction-changing characters are spelt out as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
