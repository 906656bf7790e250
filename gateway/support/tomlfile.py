"""Reads the TOML files that people type, and says what is wrong in their terms."""

import codecs
import difflib
import re
import tomllib
import unicodedata
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, PydanticCustomError

MAX_FILE_BYTES = 1024 * 1024

Location = tuple[int | str, ...]
T = TypeVar("T")
TableT = TypeVar("TableT", bound="Table")

_WRONG_TYPE = {
    "string_type": "must be text in quotes",
    "int_type": "must be a whole number, like 100",
    "dict_type": "must be a table",
    "model_type": "must be a table",
    "list_type": "must be a list, in [ ]; a list of tables has a [[double-bracket]] heading",
}
_SECRET = re.compile(r"(?<![A-Za-z0-9])((?:[sr]k|gw)_(?:live|test)_|gw_sign_|whsec_)[\w+/=-]+")
_LONGEST_PROBLEM = 1000


class FileError(Exception):
    """Problems with a file, one per line, each naming the file, the key and the fix."""

    def __init__(self, path: Path, *problems: str) -> None:
        super().__init__("\n".join(_fit_to_show(f"{path}: {problem}") for problem in problems))


def looks_like_secret(text: str) -> bool:
    return _SECRET.search(text) is not None


def _fit_to_show(problem: str) -> str:
    # Problems quote what was written, and a secret can be pasted under any key.
    problem, half = _SECRET.sub(r"\1...", problem), _LONGEST_PROBLEM // 2
    return f"{problem[:half]}...{problem[-half:]}" if len(problem) > _LONGEST_PROBLEM else problem


class Table(BaseModel):
    """A TOML table whose keys are all known."""

    model_config = ConfigDict(frozen=True, arbitrary_types_allowed=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: object) -> object:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in values if isinstance(values, dict) else ():
            if key not in known:
                context = {"key": key, "hint": suggest(key, known)}
                raise PydanticCustomError("unknown_key", "unknown key; {hint}", context)
        return values


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str) else value


def as_keyword(value: object) -> object:
    if not isinstance(value, str):
        return value
    return re.sub("[ -]", "_", unicodedata.normalize("NFKC", value).strip().lower())


# A lone string where a list is expected is a list of one.
ListOf = Annotated[list[T], BeforeValidator(_as_list)]
Keyword = Annotated[T, BeforeValidator(as_keyword)]


def suggest(word: str, choices: Iterable[str]) -> str:
    known = {choice.lower(): choice for choice in choices}
    if close := difflib.get_close_matches(word.lower(), known, n=1, cutoff=0.75):
        return f"did you mean `{known[close[0]]}`?"
    return f"expected one of: {', '.join(known.values())}" if known else "none is defined"


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read a text file as editors save it: UTF-8, or UTF-16 with a byte order mark."""
    try:
        with path.open("rb") as file:
            raw = file.read(max_bytes + 1)
    except OSError as error:
        raise FileError(path, f"cannot read the file: {error.strerror}") from error
    if len(raw) > max_bytes:
        raise FileError(path, f"the file is larger than the limit of {max_bytes:,} bytes")
    is_utf16 = raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = raw.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise FileError(path, f"line {line} is not UTF-8; save the file as UTF-8") from None
    return re.sub(r"\r+\n?", "\n", text)


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise FileError(path, "not valid TOML: its values are nested too deeply") from None
    except ValueError as error:
        raise FileError(path, f"not valid TOML: {error}{_syntax_hint(text, str(error))}") from None


def directory_of(path: Path) -> Path:
    """What the paths in a file are relative to. A link to the file must find the same ledger."""
    return path.resolve().parent


def dotted(location: Location) -> str:
    return "".join(f"[{p}]" if isinstance(p, int) else f".{p}" for p in location).lstrip(".")


def validate(
    model: type[TableT],
    values: dict[str, Any],
    path: Path,
    name_key: Callable[[Location], str] = dotted,
) -> TableT:
    try:
        return model.model_validate(values, context={"directory": directory_of(path)})
    except ValidationError as error:
        # Pydantic's own report quotes the input, which may be a secret.
        raise FileError(path, *(_describe(item, name_key) for item in error.errors())) from None


def _describe(error: ErrorDetails, name_key: Callable[[Location], str]) -> str:
    location = tuple(part for part in error["loc"] if part != "[key]")
    match error["type"]:
        case "unknown_key":
            location, problem = (*location, error["ctx"]["key"]), error["msg"]
        case "missing":
            problem = "this key is required; add it"
        case "value_error":
            problem = str(error["ctx"]["error"])
        case "too_long":
            problem = f"has more than the limit of {error['ctx']['max_length']:,} entries"
        case kind:
            problem = _WRONG_TYPE.get(kind) or error["msg"].replace("Input should", "must")
    return f"{name_key(location)}: {problem}" if location else problem


def _syntax_hint(text: str, message: str) -> str:
    lines = text.split("\n")
    number = re.search(r"at line (\d+)", message)
    line = lines[int(number[1]) - 1] if number else lines[-1]
    if re.search("[\u2018\u2019\u201c\u201d]", line):
        return '; replace the curly quotes with straight ones (")'
    if re.search("[\u00a0\u202f\u200b\ufeff]", line):
        return "; the line has a no-break or invisible space, so type it again"
    if "\0" in line:
        return "; save the file as UTF-8"
    if line.lstrip().startswith("```"):
        return "; remove the ``` lines that came with the pasted text"
    if re.search("overwrite|twice", message):
        return "; this key or table is already in the file, so merge the two"
    if re.match(r"""\s*\w+\s*=\s*"[^"]*[=(\[]\s*"[^"]*"[^"]*\"""", line):
        return "; inside double quotes, use single ones, as in \"refund.currency == 'EUR'\""
    if re.match(r"\s*[\w.-]+\s*:", line):
        return "; write key = value, with an equals sign"
    if "\\" in line:
        return "; put a value with backslashes in single quotes"
    if re.match(r"\s*[\w.-]+\s*=\s*[^\s\"'\[{]", line):
        return '; text, money and durations go in quotes, as in "24h"'
    return ""
