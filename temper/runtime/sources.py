"""Reads a process's settings. A flag beats a variable, which beats the file."""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import yaml
from pydantic import ValidationError
from pydantic_settings import CliSettingsSource, EnvSettingsSource, SettingsError

from temper.api.problems import UserError
from temper.runtime.settings import Settings

S = TypeVar("S", bound=Settings)

MAX_FILE_BYTES = 256 * 2**10


class _Entry(NamedTuple):
    text: str
    place: str


def read_settings(program: str, model: type[S], arguments: Sequence[str]) -> S:
    try:
        flags = CliSettingsSource[Any](model, cli_prog_name=program, cli_parse_args=list(arguments))
        given = EnvSettingsSource(model)() | flags()
    except SettingsError as error:
        unknown = str(error).partition("unrecognized arguments: ")[2].partition(" ")[0].partition("=")[0]
        if unknown:  # without its value, which may be a secret
            hint = _did_you_mean(unknown, [f"--{_key(name)}" for name in model.model_fields])
            raise UserError(f"There is no flag {unknown}. {hint}") from None
        raise UserError(f"{error}. See --help.") from None
    filed = _read_file(Path(given["config"]), model.model_fields.keys() - {"config"}) if given.get("config") else {}
    filed = {name: entry for name, entry in filed.items() if name not in given}
    given |= {name: entry.text for name, entry in filed.items()}
    try:
        return model(**given)
    except OSError as error:
        raise UserError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            cause = "is required" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
            faults.append(f"{_origin(str(fault['loc'][0]), filed)}: {cause}" if fault["loc"] else cause)
        raise UserError("; ".join(faults)) from None


def _key(name: str) -> str:
    return name.replace("_", "-")


def _origin(name: str, filed: dict[str, _Entry]) -> str:
    return f"{filed[name].place}: {_key(name)}" if name in filed else f"--{_key(name)} (TEMPER_{name.upper()})"


def _did_you_mean(typed: str, known: list[str]) -> str:
    close = difflib.get_close_matches(typed[:100].lower(), known, n=1)
    return f"Did you mean {close[0]}?" if close else "See --help."


def _read_file(file: Path, names: Collection[str]) -> dict[str, _Entry]:
    """Every value is text, as in a flag, so that `site: no` and `site: 010` stay what they are."""
    entries: dict[str, _Entry] = {}
    seen = set()
    for key, value in _pairs(file):
        place = f"{file}:{key.start_mark.line + 1}"
        if not isinstance(key, yaml.ScalarNode):
            raise UserError(f"{place}: A key must be text. If this is a template, render it first.")
        name = key.value.replace("-", "_")
        if name not in names:
            hint = _did_you_mean(key.value, [_key(setting) for setting in names])
            raise UserError(f"{place}: There is no setting {key.value[:100]}. {hint}")
        if name in seen:
            raise UserError(f"{place}: {key.value} is given twice. Remove one.")
        seen.add(name)
        parts = value.value if isinstance(value, yaml.SequenceNode) else [value]
        if not all(isinstance(part, yaml.ScalarNode) for part in parts):
            raise UserError(f"{place}: {key.value} must be one value, or a list of values. Nothing is nested.")
        if sum(len(part.value) for part in parts) > MAX_FILE_BYTES:
            raise UserError(f"{place}: The aliases in {key.value} stand for more than {MAX_FILE_BYTES >> 10} KiB.")
        if text := ",".join(part.value.strip() for part in parts if not part.tag.endswith(":null")):
            entries[name] = _Entry(text, place)
    return entries


def _pairs(file: Path) -> list[tuple[yaml.Node, yaml.Node]]:
    try:
        with file.open("rb") as stream:
            saved = stream.read(MAX_FILE_BYTES + 1)
        if len(saved) > MAX_FILE_BYTES:
            raise UserError(f"{file} is larger than {MAX_FILE_BYTES >> 10} KiB, so it holds no settings.")
        if not saved.strip():  # a failed template render leaves it empty, and the defaults would deny no host
            raise UserError(f"{file} is empty. For no settings, write {{}} in it, or leave --config out.")
        documents = [
            document for document in yaml.compose_all(saved, yaml.SafeLoader) if not document.tag.endswith(":null")
        ]
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Correct --config (TEMPER_CONFIG).") from None
    except yaml.MarkedYAMLError as error:
        place = f"{file}:{error.problem_mark.line + 1}" if error.problem_mark else file
        cure = "Indent with spaces, and quote text that has punctuation."
        raise UserError(f"{place}: This is not valid YAML: {error.problem}. {cure}") from None
    except yaml.YAMLError:
        raise UserError(f"{file} is not plain text in UTF-8. Save it as that.") from None
    except RecursionError:
        raise UserError(f"{file} is nested, and settings are not.") from None
    if not all(isinstance(document, yaml.MappingNode) for document in documents):
        raise UserError(f"{file} must hold lines such as `log-level: info`, with a space after the colon.")
    return [pair for document in documents for pair in document.value]
