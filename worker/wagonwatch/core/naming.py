"""One spelling for wagon ids and for the names of readings and attributes."""

import re
from functools import lru_cache

from stdnum import luhn

VEHICLE_DIGITS = 12
# pandas writes the id 4711 as 4711.0 once its column has an empty cell.
FLOAT_ID = r"([0-9]+)[.,]00?"

_NOT_WORD = re.compile(r"[\W_]+")
_NOT_DIGIT = re.compile(r"[^0-9]")
_FLOAT = re.compile(FLOAT_ID)


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """`Bearing Temp (C)` and `bearing_temp_c` are one name."""
    return _NOT_WORD.sub("_", name.casefold()).strip("_")


def _without_float_ending(typed: str) -> str:
    number = _FLOAT.fullmatch(typed)
    return number[1] if number else typed


def whole_number(typed: str) -> str:
    """A number without its spaces, punctuation and leading zeros, or the `.0` of a float."""
    digits = _NOT_WORD.sub("", _without_float_ending(typed.strip()))
    if not (digits.isascii() and digits.isdigit()):
        raise ValueError(f'{typed!r} is not a number, which id_format = "number" asks for')
    return digits.lstrip("0") or "0"


def with_check_digit(digits: str) -> str:
    return digits + str(luhn.calc_check_digit(digits))


@lru_cache(maxsize=65_536)
def vehicle_number(typed: str, *, may_lack_check_digit: bool = False) -> str:
    """The 12 digits of a European vehicle number, however it was typed or padded."""
    digits = _NOT_DIGIT.sub("", _without_float_ending(typed.strip()))
    if len(digits) > VEHICLE_DIGITS:
        digits = digits[:-VEHICLE_DIGITS].lstrip("0") + digits[-VEHICLE_DIGITS:]
    if may_lack_check_digit and len(digits) == VEHICLE_DIGITS - 1:
        return with_check_digit(digits)
    if len(digits) != VEHICLE_DIGITS:
        raise ValueError(f"{typed!r} is not a European vehicle number: it has {len(digits)} digits, not 12")
    if not luhn.is_valid(digits):
        expected = luhn.calc_check_digit(digits[:-1])
        raise ValueError(f"{typed!r} is not a European vehicle number: its check digit should be {expected}")
    return digits


def plain_pattern(pattern: str) -> str:
    """`plain_name` for a name that may have stars."""
    return "*".join(_NOT_WORD.sub("_", part) for part in pattern.casefold().split("*")).strip("_")


def spell_wagon_id(typed: str, id_format: str) -> str:
    """The one spelling of a wagon's id. Raises `ValueError` with the cause."""
    if id_format == "text":
        return typed.strip()
    if id_format == "number":
        return whole_number(typed)
    return vehicle_number(typed, may_lack_check_digit=id_format == "evn11")
