"""Reading customers from a CSV file, as a spreadsheet in any locale saves it."""

import codecs
import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Final

from meter.errors import MeterError
from meter.ledger.database import Transaction
from meter.operations.customers import DETAILS, CustomerUpdate, list_customers
from meter.pricing.quoting import shown
from meter.spreadsheet import safe_cell

# A file is saved in one transaction, and the tap's calls wait meanwhile.
MAX_ROWS: Final = 10_000
MAX_FILE_BYTES: Final = 8 << 20
MAX_TITLE_ROWS: Final = 30
# One wrong convention is a problem on every row.
_MOST_PROBLEMS_NAMED: Final = 20

_SPELLINGS: Final = {
    "name": "name customer customername company companyname",
    "plan": "plan planname",
    "plan_from": "planfrom from planstart planstartdate start startdate",
    "address": "address billingaddress",
    "tax_id": "taxid taxnumber vat vatid vatno vatnumber",
    "stripe_id": "stripeid stripecustomer stripecustomerid",
    "budget": "budget monthlybudget",
}
_COLUMN_OF: Final = {word: column for column, text in _SPELLINGS.items() for word in text.split()}
# `customers list` prints these too. They mark a file as meter's own.
_LISTED: Final = frozenset({"spend", "keys"})
_BLANKS: Final = ("", "-", "–", "—", "n/a", "null")
_MARKS: Final = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}
_LATIN_PAGES: Final = ("cp1252", "cp1250", "cp1254", "cp1257")
_MONTH_LANGUAGES: Final = ("en", "de", "fr", "es", "it", "pt", "nl", "sv", "da", "pl", "ru", "tr")
_RUINED: Final = re.compile(r"[0-9]([.,][0-9]+)?E\+[0-9]+", re.IGNORECASE)
_CELL_ERROR: Final = re.compile(r"#(N/A|[A-Z/0]+[!?]|#+)")
_ESCAPE: Final = re.compile(r"\\(?:[nrt]|x[0-9a-f]{2}|u[0-9a-f]{4})")

# What a cell means under each convention that it fits: {"dmy": "2026-02-01", "mdy": ...}.
Readings = dict[str, str]


@dataclass(frozen=True)
class Conventions:
    """What the user says about a file. What is None is worked out from it, where it can be."""

    encoding: str | None = None
    date_order: str | None = None
    decimal_mark: str | None = None


@dataclass(frozen=True)
class _Row:
    line: int
    cells: dict[str, str]


class CustomerFile:
    """`updates` is for `update_customers`. `notes` says what was assumed or left out."""

    def __init__(self, path: Path, given: Conventions, snapshot: Transaction) -> None:
        self.notes: list[str] = []
        self._path, self._problems = path, list[tuple[int, str]]()
        self._is_listing = False
        self._known = {safe_cell(row["name"]): row for row in list_customers(snapshot)}
        latest = snapshot.terms.timeline.latest
        self._plans = list(latest.book.plans) if latest else []
        self._currency = snapshot.terms.timeline.currency
        rows = self._read_rows(self._decode(given.encoding))
        mark = given.decimal_mark or ("point" if self._is_listing else None)
        self._settle(rows, "plan_from", _date_readings, "--date-order", given.date_order)
        self._settle(rows, "budget", self._amount_readings, "--decimal-mark", mark)
        self.updates = self._updates(rows)
        if self._problems:
            lines = [f"{path}:{line}: {cause}" for line, cause in sorted(self._problems)]
            if len(lines) > _MOST_PROBLEMS_NAMED:
                lines[_MOST_PROBLEMS_NAMED:] = [f"and {len(lines) - _MOST_PROBLEMS_NAMED} more"]
            raise MeterError("\n".join(lines))

    def _decode(self, encoding: str | None) -> str:
        try:
            with self._path.open("rb") as file:
                data = file.read(MAX_FILE_BYTES + 1)
        except OSError as error:
            raise MeterError(f"{self._path}: cannot be read: {error.strerror}") from None
        if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise MeterError(f"{self._path}: is a workbook. Use Save As, and choose CSV UTF-8")
        if len(data) > MAX_FILE_BYTES:
            raise MeterError(f"{self._path}: is over {MAX_FILE_BYTES >> 20} MiB. Split it")
        marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
        unmarked = {0: "utf-16-be", 1: "utf-16-le"}.get(data[:2].find(0), "utf-8")
        try:
            return data.decode(marked or encoding or unmarked)
        except LookupError:
            raise MeterError(f"encoding: {encoding!r} is not known. Try cp1252") from None
        except UnicodeDecodeError as error:
            line = len(data[: error.start + 1].splitlines())
            place = f"{self._path}:{line}: is not {(marked or encoding or unmarked).upper()}"
            if marked or encoding:
                raise MeterError(f"{place}. Save it again as CSV UTF-8") from None
            before = re.split(rb'[,;\t"\r\n]', data[: error.start])[-1]
            cell = before + re.split(rb'[,;\t"\r\n]', data[error.start :])[0]
        if (text := _plainly_western(data)) is not None:
            self.notes.append(f"Read as Windows-1252, which gives {shown(cell.decode('cp1252'))}.")
            return text
        choices = "".join(
            f"\n  --encoding {page} gives {shown(cell.decode(page, 'replace'))}"
            for page in ("cp1252", "cp1250", "cp1251", "cp932", "gbk", "mac-roman", "cp850")
        )
        raise MeterError(f"{place}. Save it as CSV UTF-8, or name its code page:{choices}")

    def _read_rows(self, text: str) -> list[_Row]:
        text = re.sub(r"\r\r?\n?", "\n", text.replace("\ufeff", "").removesuffix("\x1a"))
        text = re.sub(r"(?m)^```\w*$", "", text)  # as pasted from a chat or a wiki
        if (nul := text.find("\0")) >= 0:
            line = text.count("\n", 0, nul) + 1
            raise MeterError(f"{self._path}:{line}: has a NUL. Save it again as CSV UTF-8")
        separator, header_line, header = self._find_header(text)
        columns, rows = self._columns(header_line, header), list[_Row]()
        for line, cells in self._records(text, separator):
            if line <= header_line or cells == header or not "".join(cells).strip():
                continue
            if any(cell.strip() and not title.strip() for cell, title in _paired(cells, header)):
                cause = f"has a cell under no heading. Quote any text that holds {separator!r}"
                self._problems.append((line, cause))
            elif len(rows) == MAX_ROWS:
                raise MeterError(f"{self._path}:{line}: is past {MAX_ROWS:,} rows. Split the file")
            else:
                named = {column: cell for cell, column in _paired(cells, columns) if column}
                rows.append(_Row(line, self._cleaned(line, named)))
        if rows and _is_total(rows[-1]):
            self.notes.append(f"Left out line {rows.pop().line}, which is a total.")
        return rows

    def _records(self, text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
        """With the line that each starts on."""
        # The extra line ends up inside a cell only if that cell's quote is never closed.
        lines = itertools.chain(io.StringIO(text), ["\n", "\0"])
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=not self._is_listing)
        line = 1
        with suppress(csv.Error):
            for cells in reader:
                if cells == ["\0"]:
                    return
                if any("\0" in cell for cell in cells):
                    break
                yield line, cells
                line = reader.line_num + 1
        raise MeterError(f"{self._path}:{line}: has a quote that is never closed, or a huge cell")

    def _find_header(self, text: str) -> tuple[str, int, list[str]]:
        """The row, under any separator, that has a name column and the most other known ones."""
        stated = re.match(r'"?sep=(.)', text, re.IGNORECASE)
        found = []
        for separator in stated[1] if stated and stated[1] not in '" ' else ",;\t|":
            with suppress(MeterError):
                for line, cells in itertools.islice(self._records(text, separator), MAX_TITLE_ROWS):
                    if "name" in (known := {_COLUMN_OF.get(_word(cell)) for cell in cells}):
                        found.append((len(known - {None}), (separator, line, cells)))
        if not found:
            raise MeterError(
                f"{self._path}:1: no row of headings has the column name. "
                f"The columns are {', '.join(_SPELLINGS)}"
            )
        return max(found, key=lambda candidate: candidate[0])[1]

    def _columns(self, line: int, header: list[str]) -> list[str]:
        columns = [_COLUMN_OF.get(_word(title), "") for title in header]
        self._is_listing = set(header) >= _LISTED
        for index, (title, column) in enumerate(zip(header, columns, strict=True)):
            absent = [word for word, name in _COLUMN_OF.items() if name not in columns]
            if column and (first := columns.index(column)) != index:
                cause = f"{shown(header[first])} and {shown(title)} both mean {column}. Rename one"
                self._problems.append((line, cause))
            elif not column and (close := get_close_matches(_word(title)[:40], absent, 1, 0.8)):
                cause = f"{shown(title)} is not a column. Did you mean {_COLUMN_OF[close[0]]}?"
                self._problems.append((line, cause))
            elif not column and title.strip() and title not in _LISTED:
                self.notes.append(f"Left out the column {shown(title)}.")
        return columns

    def _cleaned(self, line: int, cells: dict[str, str]) -> dict[str, str]:
        """Without the cells that are blank."""
        name = cells["name"]
        stored = self._known.get(name) or self._known.get(safe_cell(_plain_text(name))) or {}
        cleaned = {}
        for column, cell in cells.items():
            current = stored.get(column) if column in ("name", "plan", *DETAILS) else None
            if current and cell == safe_cell(current):
                cleaned[column] = current
                continue
            text = _plain_text(_unescaped(cell, column) if self._is_listing else cell)
            if cause := _damage(column, text, current):
                self._problems.append((line, f"{column}: {shown(text)} {cause}"))
                if column == "name":
                    cleaned[column] = text  # so that it is not reported as empty too
            elif text.lower() not in _BLANKS:
                cleaned[column] = text
        return cleaned

    def _amount_readings(self, text: str) -> Readings:
        return _amount_readings(text, self._currency)

    def _settle(
        self,
        rows: list[_Row],
        column: str,
        read: Callable[[str], Readings],
        option: str,
        given: str | None,
    ) -> None:
        """A column keeps to one convention, so one clear cell decides for those that are not."""
        readings: list[tuple[_Row, Readings]] = []
        for row in (row for row in rows if column in row.cells):
            try:
                readings.append((row, read(row.cells[column])))
            except MeterError as error:
                self._problems.append((row.line, f"{column}: {shown(row.cells[column])} {error}"))
        for row, meanings in readings if given else ():
            if given not in meanings:
                cause = f"{column}: {shown(row.cells[column])} does not fit {option} {given}"
                self._problems.append((row.line, cause))
        fitting = {given} if given else set[str]().union(*(meanings for _, meanings in readings))
        fitting.intersection_update(*(meanings for _, meanings in readings if not given))
        for row, meanings in readings:
            possible = {key: meanings[key] for key in meanings if key in fitting} or meanings
            if len(set(possible.values())) > 1 and not given:
                either = " or ".join(f"{v} ({option} {key})" for key, v in possible.items())
                cause = f"{column}: {shown(row.cells[column])} could be {either}"
                self._problems.append((row.line, cause))
            row.cells[column] = next(iter(possible.values()))

    def _updates(self, rows: list[_Row]) -> list[CustomerUpdate]:
        """A customer may have a row for each change of plan. They apply in order of date."""
        updates, said = [], dict[tuple[str, ...], tuple[str, int]]()
        similar = {_word(row["name"]).lstrip("0"): row["name"] for row in self._known.values()}
        for row in sorted(rows, key=lambda row: row.cells.get("plan_from", "today")):
            cells, start = row.cells, row.cells.get("plan_from")
            if (name := cells.get("name")) is None:
                self._problems.append((row.line, "name: is empty"))
                continue
            if safe_cell(name) not in self._known and (
                twin := similar.get(_word(name).lstrip("0"))
            ):
                self.notes.append(f"{shown(name)} is new, and not the same as {shown(twin)}.")
            if "plan" in cells:
                cells["plan"] = self._plan(cells["plan"])
            for column in cells.keys() - {"plan_from"}:
                subject = (name, column, start or "") if column == "plan" else (name, column)
                value, line = said.setdefault(subject, (cells[column], row.line))
                if value != cells[column]:
                    cause = f"{column}: line {line} gives {shown(name)} another one"
                    self._problems.append((row.line, cause))
            details: dict[str, str] = {key: cells[key] for key in DETAILS if key in cells}
            place = f"{self._path}:{row.line}"
            updates.append(
                CustomerUpdate(name, details, cells.get("plan"), start, place, cells.get("budget"))
            )
        return list(_without_recorded_plans(updates, self._known))

    def _plan(self, text: str) -> str:
        alike = [plan for plan in self._plans if _folded(plan) == _folded(text)]
        return alike[0] if len(alike) == 1 else text


def _without_recorded_plans(
    updates: list[CustomerUpdate], known: Mapping[str, Mapping[str, Any]]
) -> Iterator[CustomerUpdate]:
    """Setting a plan again would cancel the changes after it, or fail in a closed month."""
    replanned = set()
    for update in updates:
        stored = known.get(safe_cell(update.name), {})
        change = {"from": update.plan_from or stored.get("plan_from"), "plan": update.plan}
        if update.name not in replanned and update.plan and change in stored.get("plans", ()):
            update = replace(update, plan=None, plan_from=None)
        if update.plan:
            replanned.add(update.name)
        yield update


def _paired(cells: list[str], titles: list[str]) -> Iterator[tuple[str, str]]:
    return itertools.zip_longest(cells, titles, fillvalue="")


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _word(title: str) -> str:
    """`Tax-ID` and `Budget (USD)` are `taxid` and `budget`."""
    return re.sub(r"\([^()]*\)|[\W_]", "", _folded(title))


def _is_total(row: _Row) -> bool:
    label = _word(row.cells.get("name", ""))
    return label in ("total", "grandtotal", "sum") and row.cells.keys() == {"name", "budget"}


def _plainly_western(data: bytes) -> str | None:
    """The text, if the Latin code pages agree on it and its accents stand singly in words."""
    with suppress(UnicodeDecodeError):
        text, *others = {data.decode(page) for page in _LATIN_PAGES}
        odd = re.sub(r"[€–’\xa0]|(?<=[A-Za-z])[À-ÿ]{1,2}|[À-ÿ](?=[A-Za-z])", "", text)
        if not others and odd.isascii():
            return text
    return None


def _plain_text(cell: str) -> str:
    """Without padding, and without the ways of keeping a cell from being a number or formula."""
    lines = cell.replace("\xa0", " ").strip().split("\n")
    text = "\n".join(line.strip().strip("\u200b") for line in lines)
    if kept := re.fullmatch(r'="([^"]*)"', text):
        return kept[1]
    return re.sub(r"(^|;)'(?=[\s\"]*[=+\-@＝＋－＠])|^'(?=[0-9]+$)", r"\1", text)


def _unescaped(cell: str, column: str) -> str:
    """A listing spells out line breaks and odd spaces. A name such as CORP\\nina has neither."""
    if column != "address":
        return cell
    return _ESCAPE.sub(lambda match: codecs.decode(match[0], "unicode_escape"), cell)


def _damage(column: str, text: str, current: str | None) -> str | None:
    if _CELL_ERROR.fullmatch(text):
        return "is a spreadsheet's error, not a value"
    if "\ufffd" in text:
        return "has lost a character to a wrong encoding. Type it again"
    lost_zeros = text.isdigit() and current != text and (current or "").lstrip("0") == text
    if column in ("name", "tax_id") and (lost_zeros or _RUINED.fullmatch(text)):
        return "has lost digits to a spreadsheet. Format the column as Text and type it again"
    if column != "address" and re.search(r"[\x00-\x1f]", text):
        return "has a line break or another control character"
    return None


@cache
def _month_numbers() -> dict[str, int]:
    from babel.dates import get_month_names

    return {
        name.casefold().rstrip("."): number
        for language in reversed(_MONTH_LANGUAGES)
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, locale=language).items()
    } | {"mrz": 3}


def _date_readings(text: str) -> Readings:
    text = _folded(text)
    text = re.sub(r"[t ,]+(0?0:00(:00(\.0+)?)?z?|12:00(:00)? am)$", "", text)
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", re.sub(r"^\d{4}-\d\d$", r"\g<0>-1", text))
    if ":" in text:
        raise MeterError("has a time of day, and a plan starts at midnight. Write only the date")
    parts = re.findall(r"[0-9]{1,9}", text)
    words = {_month_numbers().get(word) for word in re.findall(r"[^\W\d]{3,}", text)} - {None}
    if len(words) == 1 and len(parts) == 2:
        day, year = parts[::-1] if len(parts[0]) == 4 else parts
        parts = [year if len(year) == 4 else f"20{year}", str(words.pop()), day]
    # With a four-digit year in front, every locale means the same.
    certain = len(parts) == 3 and len(parts[0]) == 4
    # Nobody writes the month first with dots.
    orders = ("dmy", "ymd") if "." in text and not certain else ("dmy", "mdy", "ymd")
    readings = {}
    for order in orders if len(parts) == 3 else ():
        named = dict(zip("ymd" if certain else order, parts, strict=True))
        century = 2000 if len(named["y"]) == 2 else 0
        with suppress(ValueError):
            found = date(century + int(named["y"]), int(named["m"]), int(named["d"]))
            if found.year >= 1970:
                readings[order] = found.isoformat()
    if not readings:
        raise MeterError("is not a date. Write it as 2026-03-01, or format the column as Date")
    return readings


def _amount_readings(text: str, currency: str | None) -> Readings:
    from babel.numbers import get_currency_symbol

    text = unicodedata.normalize("NFKC", text)
    if re.fullmatch(r"[0-9]([.,][0-9]+)?[eE]\+?[0-9]{1,2}", text):
        return dict.fromkeys(("point", "comma"), f"{Decimal(text.replace(',', '.')):f}")
    parts = re.fullmatch(r"([^\d.,(−-]*)([0-9.,][0-9.,'’ ]*)([^\d)−-]*)", text)
    if parts is None:
        raise MeterError("is not an amount of 0 or more")
    if sign := (parts[1] + parts[3]).strip():
        symbol = get_currency_symbol(currency, "en") if currency else ""
        if not currency or sign not in (currency, symbol, symbol[-1], currency[:2] + symbol):
            raise MeterError(
                f"is not an amount in the book's currency, {currency or 'not set yet'}"
            )
    readings = {}
    for name, mark, group in (("point", r"\.", "[,'’ ]"), ("comma", ",", "[.'’ ]")):
        whole = rf"[0-9]*|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}"
        if number := re.fullmatch(rf"({whole})(?:{mark}([0-9]+))?", parts[2].strip()):
            digits = re.sub(group, "", number[1]) or "0"
            readings[name] = f"{digits}.{number[2] or ''}".rstrip("0").rstrip(".")
    if not readings:
        raise MeterError("is not an amount")
    return readings
