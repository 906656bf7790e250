"""A report's amounts, times and references, as Adyen writes them or a spreadsheet leaves them.

Whatever could be read in two ways is a `ValueError`, whose message follows the cell's text.
"""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from fractions import Fraction

from gateway.processors.adyen.amounts import exponent
from gateway.processors.adyen.events import PSP_REFERENCE

USE_THE_ORIGINAL = "Use the file as Adyen made it, without saving it from a spreadsheet"

_SIGNED = re.compile(r"\((.+)\)|[-+\u2212]?(.+)")
_PLAIN = re.compile(r"(?P<whole>[0-9]{1,15})(?:[.,](?P<fraction>[0-9]{1,15}))?")
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<mark>[.,'\u2019\s])(?:[0-9]{2,3}(?P=mark)){0,3}[0-9]{3})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>[0-9]{1,15}))?"
)
_ONE_OR_A_THOUSAND = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?E\+[0-9]+", re.IGNORECASE)
ZERO_DECIMALS = re.compile(r"[.,]00?\b")

ADYENS_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2} [0-9]{2}:[0-9]{2}:[0-9]{2}")
_TIME = re.compile(
    r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})(?:T|,?\s+)(\d\d?):(\d\d)(?::(\d\d)(?:\.\d+)?)?\s*([AP]M)?",
    re.IGNORECASE,
)
# Only those that mean one thing. BST, CST, IST and PST, among others, do not.
_HOURS_AHEAD = {
    **{"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3},
    **{"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PDT": -7, "HST": -10, "BRT": -3},
    **{"SAST": 2, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "NZST": 12, "NZDT": 13},
    **{"AWST": 8, "ACST": 9.5, "ACDT": 10.5, "AEST": 10, "AEDT": 11},
}
_ZONES = {name: timezone(timedelta(hours=hours)) for name, hours in _HOURS_AHEAD.items()}


def amount(text: str, currency: str, *, has_adyens_commas: bool) -> int:
    """In Adyen's units, and without its sign, which says only which way a register moved."""
    places, signed = exponent(currency), _SIGNED.fullmatch(text)
    number = (signed[1] or signed[2]) if signed else ""
    is_adyens_own = places == 3 and has_adyens_commas and "." in number
    if _ONE_OR_A_THOUSAND.fullmatch(number) and not is_adyens_own:
        raise ValueError(f"could have decimals or thousands. {USE_THE_ORIGINAL}")
    if not (parts := _PLAIN.fullmatch(number) or _GROUPED.fullmatch(number)):
        raise ValueError("is not an amount, such as 1234.50")
    whole, fraction = re.sub("[^0-9]", "", parts["whole"]), parts["fraction"] or ""
    value = Fraction(int(whole + fraction) * 10**places, 10 ** len(fraction))
    if value.denominator != 1:
        raise ValueError(f"has more decimals than {currency}, which has {places} at Adyen")
    return int(value)


def local_time(text: str) -> datetime:
    if not (parts := _TIME.fullmatch(text)) or 4 not in (len(parts[1]), len(parts[4])):
        raise ValueError(f"is not a date and time like 2026-01-31 23:59:00. {USE_THE_ORIGINAL}")
    first, second, third, hour, minute, seconds = (int(parts[n] or 0) for n in (1, 3, 4, 5, 6, 7))
    if len(parts[1]) == 4:
        year, month, day = first, second, third
    # No locale writes the month first with points.
    elif parts[2] == "." or first > 12 or first == second:
        year, month, day = third, second, first
    elif second > 12:
        year, month, day = third, first, second
    else:
        raise ValueError(f"could have its day or its month first. {USE_THE_ORIGINAL}")
    if parts[8]:
        hour = hour % 12 + (12 if parts[8].upper() == "PM" else 0)
    if not 2000 <= year <= 2200:
        raise ValueError("is not in a year from 2000 to 2200")
    try:
        return datetime(year, month, day, hour, minute, seconds)  # noqa: DTZ001
    except ValueError:
        raise ValueError("is not a date and time that exists") from None


def in_zone(abbreviation: str, local: datetime, zone: tzinfo | None) -> datetime:
    """`zone` serves only where the abbreviation does not say."""
    if known := _ZONES.get(name := abbreviation.upper()):
        return local.replace(tzinfo=known)
    if zone is None:
        raise ValueError("does not tell the offset. Add --timezone, such as Europe/London")
    # The hour that is repeated in autumn has two abbreviations.
    moments = [local.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
    for moment in moments:
        # For many zones the database has only a number, such as +04.
        if name in ("", moment.tzname(), str(zone).upper()) or not str(moment.tzname()).isalpha():
            return moment
    raise ValueError(f"is not the time of {zone}, which was {moments[0].tzname()} then")


def unrounded(text: str) -> str:
    if _ROUNDED.fullmatch(text):
        raise ValueError(f"has been rounded, and its digits are lost. {USE_THE_ORIGINAL}")
    return text


def psp_reference(text: str) -> str:
    if not PSP_REFERENCE.fullmatch(unrounded(text)):
        raise ValueError("is not a PSP reference, which has 16 capitals and digits")
    return text
