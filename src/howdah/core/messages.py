"""Messages that name options. Each interface formats those names as its users type them."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from string.templatelib import Interpolation, Template, convert

type MessageText = str | Template | Message
type OptionFormatter = Callable[[Sequence[OptionRef]], str]


@dataclass(frozen=True)
class OptionRef:
    """An option's Python name and, unless `value` is None, a value to set it to."""

    name: str
    value: str | float | bool | None = None


def format_keywords(options: Sequence[OptionRef]) -> str:
    """Format options as Python's keyword arguments, whose names HTTP uses too."""

    def format_keyword(option: OptionRef) -> str:
        is_text = isinstance(option.value, str)
        value = json.dumps(option.value, ensure_ascii=False) if is_text else option.value
        return option.name if value is None else f"{option.name}={value}"

    return ", ".join(map(format_keyword, options))


class Message:
    """Text built from strings, template strings and other messages.

    A template may interpolate an OptionRef, or a list of those that are set together.

    >>> str(Message(t"Set {OptionRef('decimal', 'comma')}."))
    'Set decimal="comma".'
    """

    def __init__(self, *texts: MessageText) -> None:
        self.parts = tuple(part for text in texts for part in _flatten_text(text))

    @property
    def option_names(self) -> tuple[str, ...]:
        lists = (part for part in self.parts if isinstance(part, list))
        return tuple(dict.fromkeys(option.name for options in lists for option in options))

    def format(self, format_options: OptionFormatter = format_keywords) -> str:
        return "".join(p if isinstance(p, str) else format_options(p) for p in self.parts)

    def __str__(self) -> str:
        return self.format()


def _flatten_text(text: MessageText) -> Iterator[str | list[OptionRef]]:
    if isinstance(text, Message):
        yield from text.parts
        return
    for part in [text] if isinstance(text, str) else text:
        match part:
            case str():
                yield part
            case Interpolation(value=OptionRef() as option):
                yield [option]
            case Interpolation(value=[OptionRef(), *_] as options):
                yield list(options)
            case Interpolation(value=Message() | Template() as nested):
                yield from _flatten_text(nested)
            case _:
                yield format(convert(part.value, part.conversion), part.format_spec)


def join_messages(separator: str, texts: Sequence[MessageText | OptionRef]) -> Message:
    return Message(*(t"{separator if index else ''}{text}" for index, text in enumerate(texts)))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def format_names(names: Sequence[str], max_count: int = 5) -> str:
    """Quote the first `max_count` names, and count the others."""
    remainder = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(quote_text, names[:max_count])) + remainder


def quote_text(text: str, max_length: int = 60) -> str:
    return f'"{text[:max_length]}…"' if len(text) > max_length else f'"{text}"'
