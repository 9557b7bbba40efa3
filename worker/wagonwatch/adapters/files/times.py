"""Dates and times as people write them. Formats are worked out from a few values, and run by Polars."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import polars as pl

from wagonwatch.adapters.files.history import TIME
from wagonwatch.adapters.files.sheet import AmbiguousError
from wagonwatch.core.config.files import NUMBERED_DATES
from wagonwatch.core.errors import UserError
from wagonwatch_schemas.fields import FIRST_YEAR

_FIRST = datetime(FIRST_YEAR, 1, 1, tzinfo=UTC)
_LAST = datetime(9999, 12, 31, 23, 59, 59, 999_999, tzinfo=UTC)
_MAX_SHAPES = 500
_EXCEL_DAY_OF_1970 = 25_569

# `{a}` and `{b}` stand for a day and a month whose order the value does not give.
_DATES = {
    r"\d{4}([-/.])\d\d?\1\d\d?": r"%Y\1%m\1%d",
    r"(?:19|20)\d{6}": "%Y%m%d",
    r"\d\d?([-/.])\d\d?\1\d{4}": r"{a}\1{b}\1%Y",
    r"\d\d?([/.])\d\d?\1\d\d": r"{a}\1{b}\1%y",
    r"\d\d?([- /]?)[A-Z]{3,9}\1\d{4}": r"%d\1%B\1%Y",
    r"\d\d?([- /])[A-Z]{3,9}\1\d\d": r"%d\1%B\1%y",
    r"[A-Z]{3,9}([- /])\d\d?\1\d{4}": r"%B\1%d\1%Y",
    r"\d{4}([- /])[A-Z]{3,9}\1\d\d?": r"%Y\1%B\1%d",
}
_CLOCK = re.compile(
    r"(?P<gap>[T :_])\d\d?(?P<mark>[:H.])\d\d(?P<seconds>[:.]\d\d(?P<fraction>\.\d+)?)?(?P<half> ?[AP]M)?"
    r"(?P<zone> ?(Z|[+-]\d\d(:?\d\d)?))?$"
)
_COMPACT = re.compile(r"(?:19|20)\d{6}([T _]?)\d{4}(\d\d)?(Z?)")
_MONTHS = {
    "JAN": "JANVIER|JANUAR|JANV", "FEB": "F[ÉE]VRIER|FEBRUAR|F[ÉE]VR?", "MAR": "MARS|MÄRZ?|MRZ",
    "APR": "AVRIL|AVR", "MAY": "MAI", "JUN": "JUIN|JUNI", "JUL": "JUILLET|JUIL|JULI", "AUG": "AO[ÛU]T",
    "SEP": "SEPTEMBRE|SEPT", "OCT": "OCTOBRE|OKTOBER|OKT", "NOV": "NOVEMBRE",
    "DEC": "D[ÉE]CEMBRE|DEZEMBER|DÉC|DEZ",
}  # fmt: skip
_REWRITES = {
    r"(:\d\d),(\d)": "${1}.${2}",
    r"\b([AP])\.M\.": "${1}M",
    r"(\d)(?:ST|ND|RD|TH|ER)\b": "${1}",
    r"^(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*\b|,|\.\s|\sAT\s": " ",
    r"\s*(?:UTC|GMT)([+-]\d)": "${1}",
    r"\s*(?:UTC|GMT)$": "Z",
    r"\s+": " ",
}


def format_of(value: str) -> str | None:
    if compact := _COMPACT.fullmatch(value):
        return f"%Y%m%d{compact[1]}%H%M{'%S' if compact[2] else ''}{compact[3]}"
    clock = ""
    if found := _CLOCK.search(value):
        value = value[: found.start()]
        clock = found["gap"] + ("%I" if found["half"] else "%H") + found["mark"] + "%M"
        clock += (found["seconds"][0] + "%S" if found["seconds"] else "") + (
            "%.f" if found["fraction"] else ""
        )
        clock += re.sub("[AP]M", "%p", found["half"] or "") + re.sub("[+-].*", "%#z", found["zone"] or "")
    for pattern, template in _DATES.items():
        if date := re.fullmatch(pattern, value):
            return date.expand(template) + clock
    return None


def direct(sample: pl.Series, date_format: str | None) -> pl.Expr | None:
    """A parser for a column whose first rows share one plain format. It raises on any other value."""
    formats = {format_of(value) for value in sample.drop_nulls().gather_every(20)}
    formats -= {form.replace("%.f", "") for form in formats if form and "%.f" in form}
    if date_format or len(formats) != 1 or not (form := formats.pop()) or not form.startswith("%Y-%m"):
        return None
    parsed = pl.col(sample.name).str.to_datetime(form, time_unit="us", cache=False)
    return parsed.dt.replace_time_zone("UTC") if form.endswith("Z") else parsed


def in_utc(times: pl.Series, zone: ZoneInfo) -> pl.Series:
    """Typed dates and times as instants. Null where the year is not one that a message can hold."""
    if not (isinstance(times.dtype, pl.Datetime) and times.dtype.time_zone):
        times = _localised(times.cast(pl.Datetime("us"), strict=False), zone)
    times = times.dt.convert_time_zone("UTC").cast(TIME, strict=False)
    outside = (times < _FIRST) | (times > _LAST)
    return times.set(outside.fill_null(False), None) if outside.any() else times


def _localised(naive: pl.Series, zone: ZoneInfo) -> pl.Series:
    if zone.key == "UTC":
        return naive.cast(TIME)
    local = naive.dt.replace_time_zone(zone.key, ambiguous="earliest", non_existent="null")
    times = local.dt.convert_time_zone("UTC")
    if times.null_count() > naive.null_count():
        # In the hour that clocks skip, Python keeps the earlier offset, and so does the live worker.
        rows = (times.is_null() & naive.is_not_null()).arg_true()
        minutes = naive.gather(rows).dt.truncate("1m")
        offsets = {minute: zone.utcoffset(minute) for minute in minutes.unique()}
        shift = minutes.replace_strict(offsets, return_dtype=pl.Duration("us"))
        times = times.scatter(rows, (naive.gather(rows) - shift).cast(TIME))
    return times


def parse_times(text: pl.Series, date_format: str | None, zone: ZoneInfo) -> pl.Series:
    """Instants in UTC; null where the text is no date."""
    stated = re.match(r"[^%]*%-?([dem])", date_format or "")
    column = _Column(text, zone, None if stated is None else stated[1] != "m")
    if date_format in NUMBERED_DATES:
        column.take_numbers(date_format, r"^[0-9]+([.,][0-9]+)?$")
    elif date_format:
        try:
            column.take(re.sub(r"\.%f", "%.f", date_format).replace("%z", "%#z"))
        except pl.exceptions.PolarsError as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"fleet.toml: date_format {date_format!r} cannot be used: {cause}") from None

    # Most columns have one spelling, which their first value shows. Only the rest need tidying.
    if len(column.left) and (form := format_of(column.left[0])):
        column.take_either(form)
    if len(column.left):
        column.left = _tidied(column.left)
        shapes = column.left.str.replace_all(r"[0-9]", "0").str.replace_all(r"[A-Z]{3,}", "MMM")
        examples = column.left.filter(shapes.is_first_distinct()).head(_MAX_SHAPES)
        for form in dict.fromkeys(map(format_of, examples)):
            if form:
                column.take_either(form)
        # Ten digits from 19 on could also be a date with its hour.
        column.take_numbers("unix", r"^1[0-8][0-9]{8}(\.[0-9]+)?$")
        column.take_numbers("unix_ms", r"^1[0-9]{12}$")
    return column.settled()


def _tidied(text: pl.Series) -> pl.Series:
    distinct = text.unique()
    clean = distinct.str.to_uppercase()
    if clean.str.contains(r"\p{L}{3}").any():
        for month, names in _MONTHS.items():
            clean = clean.str.replace(rf"\b(?:{names}|{month})\b\.?", month)
    for pattern, replacement in _REWRITES.items():
        clean = clean.str.replace_all(pattern, replacement)
    return text.replace_strict(distinct, clean.str.strip_chars())


class _Column:
    """Values leave `left` as formats take them. They are read both day first and month first."""

    def __init__(self, text: pl.Series, zone: ZoneInfo, day_first: bool | None) -> None:
        self.zone, self.height, self.day_first = zone, len(text), day_first
        self.rows, self.left = text.is_not_null().arg_true(), text.drop_nulls()
        self.certain: list[pl.DataFrame] = []
        self.open: list[pl.DataFrame] = []

    def _parse(self, form: str) -> pl.Series:
        times = self.left.str.to_datetime(form, time_unit="us", strict=False, cache=False)
        if "%y" in form:  # A wagon built in 65 was not built in 2065.
            ahead = times.dt.year() > datetime.now(UTC).year + 1
            times = times.dt.offset_by("-100y").zip_with(ahead, times)
        return in_utc(times, ZoneInfo("UTC") if form.endswith("Z") else self.zone)

    def _move(self, into: list[pl.DataFrame], taken: pl.Series, **columns: pl.Series) -> None:
        into.append(pl.DataFrame({"row": self.rows} | columns).filter(taken))
        self.rows, self.left = self.rows.filter(~taken), self.left.filter(~taken)

    def take(self, form: str) -> None:
        times = self._parse(form)
        self._move(self.certain, times.is_not_null(), time=times)

    def take_either(self, form: str) -> None:
        if "{a}" not in form:
            return self.take(form)
        day, month = self._parse(form.format(a="%d", b="%m")), self._parse(form.format(a="%m", b="%d"))
        # No country puts the month first between dots.
        if form.startswith("{a}.") and self.day_first is None:
            month = month.zip_with(day.is_null(), month.clear(len(month)))
        return self._move(self.open, day.is_not_null() | month.is_not_null(), day=day, month=month)

    def take_numbers(self, unit: str, pattern: str) -> None:
        fits = self.left.str.contains(pattern)
        if not fits.any():
            return
        number = self.left.set(~fits, None).str.replace(",", ".").cast(pl.Float64)
        if unit == "excel":  # Days on the local clock, seldom written to better than a second.
            micros, zone = ((number - _EXCEL_DAY_OF_1970) * 86_400).round() * 1e6, self.zone
        else:
            micros, zone = (number * (1e6 if unit == "unix" else 1e3)).round(), ZoneInfo("UTC")
        times = in_utc(micros.clip(-1e18, 1e18).cast(pl.Int64).cast(pl.Datetime("us")), zone)
        self._move(self.certain, times.is_not_null(), time=times)

    def settled(self) -> pl.Series:
        parts = self.certain
        if self.open:
            both = pl.concat(self.open)
            day_first = _order(both) if self.day_first is None else self.day_first
            parts = [*parts, both.select("row", time="day" if day_first else "month")]
        times = pl.repeat(None, self.height, dtype=TIME, eager=True)
        for part in parts:
            if part.height == self.height and part["row"].is_sorted():
                return part["time"]
            times = times.scatter(part["row"], part["time"]) if part.height else times
        return times


def _order(both: pl.DataFrame) -> bool:
    """Whether the day comes first, from the values that can be read in one way only."""
    only_day, only_month = both["month"].null_count(), both["day"].null_count()
    if bool(only_day) != bool(only_month):
        return bool(only_day)
    remedy = (
        'Say which in fleet.toml, under [files]: date_format = "%d/%m/%Y" for day first, '
        'or "%m/%d/%Y" for month first.'
    )
    if only_day:
        odd, usual, lacks = ("month", "day", "day") if only_month <= only_day else ("day", "month", "month")
        row = both.filter(pl.col(lacks).is_null())["row"].sort()[0]
        raise AmbiguousError(row, f"has the {odd} first, and other rows have the {usual} first. {remedy}")
    if len(rows := both.filter(pl.col("day") != pl.col("month"))["row"].sort()):
        raise AmbiguousError(
            rows[0], f"may have the day or the month first, and no row shows which. {remedy}"
        )
    return True
