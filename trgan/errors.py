"""The one exception that means "the input is at fault"."""


class TrGANError(ValueError):
    """Bad input. The message is one sentence that names it, fit to show to a user as it is."""


def printable(text: str) -> str:
    """One line that is safe for a terminal, whatever characters a file's name holds."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
