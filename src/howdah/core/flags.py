"""The command-line spelling of options."""

import shlex
from collections.abc import Sequence

from howdah.core import signatures
from howdah.core.messages import OptionRef
from howdah.core.option_schema import OptionField, Signature

_FIELDS = {
    field.name: field
    for signature in vars(signatures).values()
    if isinstance(signature, Signature)
    for field in signature.iterate_fields()
}


def get_flags(field: OptionField) -> list[str]:
    return (field.option.flags or _derive_flag(field.name)).split()


def format_flags(options: Sequence[OptionRef]) -> str:
    """Format options so that they can be pasted into a shell."""
    return " ".join(map(_format_flag, options))


def _format_flag(option: OptionRef) -> str:
    if option.value is False:
        return _derive_flag(f"no_{option.name}")
    field = _FIELDS.get(option.name)
    flag = get_flags(field)[0] if field else _derive_flag(option.name)
    if option.value is None or option.value is True:
        return flag
    if isinstance(option.value, str):
        return f"{flag} {shlex.quote(option.value)}"
    return f"{flag} {option.value}".removesuffix(".0")


def _derive_flag(name: str) -> str:
    return "--" + name.replace("_", "-")
