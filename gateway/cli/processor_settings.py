"""A processor's settings, for commands that have no config. Faults are raised as `ValueError`."""

import json
import os
from collections.abc import Iterable, Mapping

from pydantic import ValidationError

from gateway.config.processors import ProcessorSettings
from gateway.config.values import Secret
from gateway.registry import PROCESSORS


def from_environment(kind: str, base_url: str | None) -> ProcessorSettings:
    """What the kind requires comes from the variables that the registry names."""
    entry = PROCESSORS[kind]
    variables = dict(entry.setting_variables)
    table = {"kind": kind, "api_key": f"env:{entry.key_variable}"}
    if base_url:
        table["base_url"] = base_url
        variables.pop("base_url", None)
    for key, variable in variables.items():
        table[key] = setting_from(variable)
        if not table[key]:
            raise ValueError(
                f"{entry.brand} needs its {key}: put it in {variable}, or pass --config"
            )
    try:
        return ProcessorSettings.model_validate(table)
    except ValidationError as error:  # Its own message quotes the input, which may be a secret.
        first = error.errors()[0]
    key = str(first["loc"][0]) if first["loc"] else kind
    place = variables.get(key, "--base-url" if key == "base_url" else key)
    if first["type"] == "missing":
        raise ValueError(f"{entry.brand} needs {place}, or a --config that sets {key}")
    raise ValueError(f"{place}: {first['msg'].removeprefix('Value error, ')}")


def setting_from(variable: str) -> str:
    """Takes one of a kind's `setting_variables`. A secret stays a reference."""
    return variable if variable.startswith("env:") else os.getenv(variable, "").strip()


def as_toml(table: Mapping[str, object]) -> str:
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
    return "\n".join([f"[processors.{table['kind']}]", *lines])


def reveal(secrets: Iterable[tuple[str, Secret]]) -> tuple[str, ...]:
    """Each comes with the name of its setting, for the message."""
    revealed = []
    for key, secret in secrets:
        try:
            revealed.append(secret.reveal())
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return tuple(revealed)
