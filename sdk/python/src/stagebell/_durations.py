"""A timedelta as text."""

import re
from datetime import timedelta
from decimal import Decimal

_MICROSECONDS = {"us": 1, "ms": 10**3, "s": 10**6, "m": 60 * 10**6, "h": 3600 * 10**6, "d": 86400 * 10**6}
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PART = re.compile(rf"({_NUMBER})({'|'.join(_MICROSECONDS)})")
# Months and years have no fixed length.
_ISO = re.compile(rf"P({_NUMBER}D)?(?:T((?:{_NUMBER}[HMS])+))?")


def write_duration(span: timedelta) -> str:
    """Gives seconds, as in 90s, which expressions read with `duration()`."""
    whole, fraction = divmod(abs(span) // timedelta.resolution, 10**6)
    return ("-" if span < timedelta() else "") + f"{whole}.{fraction:06}".rstrip("0").rstrip(".") + "s"


def read_duration(text: str) -> timedelta:
    """Takes 1h30m, a number of seconds, or ISO 8601, which pydantic writes."""
    sign, text = (-1, text[1:]) if text.startswith("-") else (1, text)
    if iso := _ISO.fullmatch(text):
        text = "".join(iso.groups("")).lower()
    elif re.fullmatch(_NUMBER, text):
        text += "s"
    total, at = Decimal(), 0
    while part := _PART.match(text, at):
        total, at = total + Decimal(part[1]) * _MICROSECONDS[part[2]], part.end()
    if not text or at < len(text):
        raise ValueError
    return timedelta(microseconds=sign * round(total))
