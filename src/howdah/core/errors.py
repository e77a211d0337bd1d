"""The errors that Howdah raises on purpose. A message gives the location, cause and remedy."""

from collections.abc import Sequence

from howdah.core.messages import Message, MessageText


class HowdahError(Exception):
    """A run cannot continue. The command prints the message and exits with status 1.

    Attributes:
        message: The text, whose option names each interface formats in its own syntax.
        options: The Python names of the options that the message refers to.
        source: The name of the input or output concerned, or None.
        line: The line or row of `source`, counted from 1, or None.
        value: The offending value, or None.
    """

    def __init__(
        self,
        *texts: MessageText,
        source: str | None = None,
        line: int | None = None,
        value: object = None,
    ) -> None:
        self.message = Message(*texts)
        self.options = self.message.option_names
        self.source, self.line, self.value = source, line, value
        super().__init__(str(self.message))


class DataError(HowdahError):
    """An input is missing, damaged, ambiguous or past a limit."""


class EmptyError(DataError):
    """An input has no rows."""


class UnknownIdError(DataError):
    """A user or item that must be in the log is not.

    Attributes:
        role: "user" or "item".
        ids: The unknown ids, or the first of them.
    """

    def __init__(self, *texts: MessageText, role: str = "", ids: Sequence[str] = ()) -> None:
        super().__init__(*texts)
        self.role, self.ids = role, tuple(ids)


class UsageError(HowdahError, ValueError):
    """An option is unknown, or its type or value is invalid. The command exits with status 2."""


class OutputError(HowdahError):
    """A result cannot be written to its destination."""


def create_missing_extra_error(feature: MessageText, extra: str) -> HowdahError:
    return HowdahError(
        t"{feature} needs the {extra} extra. In Howdah's directory, run: pip install '.[{extra}]'"
    )
