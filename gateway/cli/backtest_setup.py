"""Turns the options of `audit-refunds` into a job, or says what is wrong with them."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from pathlib import Path
from typing import Any, NoReturn

import typer
from pydantic import TypeAdapter, ValidationError

from gateway.cli import common, outputs, processor_settings
from gateway.cli.kinds import WITH_REPORTS
from gateway.config import Config, load_config, load_settings, values
from gateway.config.processors import ProcessorSettings
from gateway.config.settings import RatesSettings
from gateway.policy.packs import find_pack
from gateway.processors.backtest import source_for
from gateway.registry import DEFAULT_KIND, PROCESSORS
from gateway.support import tomlfile
from gateway.support.proxy import Proxy, read_exemption
from gateway.support.text import listed, printable
from gateway.tools.backtest import candidates
from gateway.tools.backtest.candidates import Candidate
from gateway.tools.backtest.formats import FORMATS
from gateway.tools.backtest.rates import ECB_HISTORY_URL
from gateway.tools.backtest.runner import Plan
from gateway.tools.demo import history

_SHORTEST_KEY = 12
_FORMAT_OF_EXTENSION = {name: name for name in FORMATS} | {"": "text", "txt": "text", "htm": "html"}
_ONLY_FOR_A_PROCESSOR = ("processor", "key_file", "allow_secret_key", "base_url")
_CLASHES = (
    ("pack", "rules"),
    ("demo", "from_ledger"),
    *((source, other) for source in ("demo", "from_ledger") for other in _ONLY_FOR_A_PROCESSOR),
    *(("report", other) for other in ("demo", "from_ledger", "key_file", "base_url")),
    ("usd_rates", "ecb_url"),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    days: int
    pack: str | None
    rules: Path | None
    compare: str | None
    config: Path | None
    agent: str | None
    processor: str | None
    key_file: Path | None
    allow_secret_key: bool
    base_url: str | None
    proxy: str | None = field(repr=False)
    report: list[Path]
    timezone: str | None
    from_ledger: bool
    demo: bool
    max_refunds: int
    usd_rates: str | None
    ecb_url: str | None
    format: str | None
    output: Path | None
    show_ids: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Connection:
    # The config's name for it, which rules see as `processor.id`.
    name: str
    # Its `api_key` is not used.
    settings: ProcessorSettings
    key: str = field(default="", repr=False)
    # Where the key came from, in words.
    key_origin: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Reports:
    kind: str
    name: str
    # With no config there are none.
    settings: ProcessorSettings | None
    paths: list[Path]
    zone: tzinfo | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Job:
    options: Options
    plan: Plan
    format: str
    # What to read: a processor, its reports, or the ledger of this config.
    source: Connection | Reports | Config
    proxy: Proxy | None


def wrong_usage(message: str) -> NoReturn:
    for line in message.split("\n"):
        typer.echo(f"error: {printable(line)}", err=True)
    raise typer.Exit(2)


def refuse_keys(arguments: Iterable[object], *, named: bool, stray: bool) -> None:
    variables = [entry.key_variable for entry in PROCESSORS.values()]
    # A key's file may well be named after it, as in `rk_live_audit.txt`.
    typed = " ".join(text for text in map(str, arguments) if not os.path.isfile(text))  # noqa: PTH113
    in_use = (os.environ.get(variable, "").strip() for variable in variables)
    if (
        named
        or any(source_for(kind).holds_key(typed) for kind in PROCESSORS)
        or any(len(key) >= _SHORTEST_KEY and key in typed for key in in_use)
    ):
        wrong_usage(
            "a key given as an argument stays in the shell's history and shows in the process "
            f"list, so it was not used. Consider replacing it.\nPut the key in "
            f"{listed(variables, 'or')}, or in a file named by --key-file."
        )
    if stray:
        wrong_usage("audit-refunds takes only options; --help lists them")


def set_up(options: Options) -> Job:
    for first, second in _CLASHES:
        if getattr(options, first) and getattr(options, second):
            wrong_usage(f"{_flag(first)} and {_flag(second)} cannot be used together")
    if options.timezone is not None and not options.report:
        wrong_usage("--timezone is only for --report")
    check_output(options)
    report_format = _format(options)

    config = None
    if options.config or options.agent or options.from_ledger:
        config = common.load(options.config or common.DEFAULT_CONFIG)
    agents = _agents(options, config) if config else []
    kind, name = _processor(options, config, agents)

    candidate = _candidate(options, config, agents, name)
    plan = Plan(
        candidate=candidate,
        compared=None if options.compare is None else _compared(options.compare, candidate, agents),
        rates=_rates(options, config),
        ecb_url=_read("--ecb-url", values.Url, options.ecb_url or ECB_HISTORY_URL),
        show_ids=options.show_ids,
    )
    source: Connection | Reports | Config
    if config and options.from_ledger:
        source = config
    elif options.demo:
        source = Connection(name=name, settings=processor_settings.from_environment(kind, None))
    elif options.report or kind in WITH_REPORTS:
        source = _reports(options, config, kind, name)
    else:
        source = _connection(options, config, kind, name)
    proxy = _proxy(options, config)
    return Job(options=options, plan=plan, format=report_format, source=source, proxy=proxy)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _read(flag: str, kind: Any, value: object) -> Any:
    """Read an option by the rules of the setting that it stands for."""
    try:
        return TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        wrong_usage(f"{flag}: {error.errors()[0]['msg'].removeprefix('Value error, ')}")


def _one_of(flag: str, word: str, choices: Iterable[str]) -> str:
    if word not in choices:
        wrong_usage(f"{flag}: there is no `{word}`; {tomlfile.suggest(word, choices)}")
    return word


def _format(options: Options) -> str:
    if options.format is not None:
        return _one_of("--format", options.format.lower(), FORMATS)
    extension = options.output.suffix.lower().removeprefix(".") if options.output else ""
    if extension not in _FORMAT_OF_EXTENSION:
        wrong_usage(
            f"--output: there is no .{extension} report; end the name in .html, .csv, .json or "
            ".txt, or say which to write with --format"
        )
    return _FORMAT_OF_EXTENSION[extension]


def check_output(options: Options) -> None:
    """Before minutes of reading, and again after them."""
    if (output := options.output) is None:
        return
    if os.path.isdir(output):  # noqa: PTH112 (never raises)
        wrong_usage(f"--output: {output} is a directory; name a file")
    if not os.path.isdir(output.parent):  # noqa: PTH112
        wrong_usage(f"--output: there is no directory {output.parent}")
    if not os.access(output if os.path.exists(output) else output.parent, os.W_OK):  # noqa: PTH110
        wrong_usage(f"--output: {output} cannot be written")
    inputs = (options.key_file, options.pack, options.rules, options.compare, options.config)
    named = [Path(name) for name in (*inputs, *options.report, common.DEFAULT_CONFIG) if name]
    configs = []
    # Only files: a pipe can be read but once.
    for path in filter(
        os.path.isfile, (options.config or "", options.compare or "", common.DEFAULT_CONFIG)
    ):
        with suppress(tomlfile.FileError):  # If it is needed, it is complained of in its turn.
            configs.append(load_settings(Path(path)))
    if taken := outputs.taken_by(output, configs, named):
        wrong_usage(f"--output: the report would overwrite {taken}; choose another name")
    if not outputs.may_replace(output):
        wrong_usage(
            f"--output: the report would overwrite {output}, which is not an earlier report; "
            "choose another name"
        )


def _agents(options: Options, config: Config) -> list[str]:
    if options.agent is not None:
        return [_one_of("--agent", options.agent, config.policies)]
    if not config.policies:
        wrong_usage(f"{config.path} has no agent whose policy could be replayed")
    if len(config.policies) > 1 and not options.from_ledger:
        wrong_usage(f"say whose policy to replay, with --agent: {', '.join(config.policies)}")
    return list(config.policies)


def _processor(options: Options, config: Config | None, agents: list[str]) -> tuple[str, str]:
    """Its kind, and its name in the config."""
    if config and options.processor in config.policies[agents[0]].processors - PROCESSORS.keys():
        return config.settings.processors[options.processor].kind, options.processor
    kind = options.processor and _one_of("--processor", options.processor.lower(), PROCESSORS)
    kind = kind or (WITH_REPORTS[0] if options.report else None)
    if config is None or options.from_ledger:
        kind = history.KIND if options.demo else kind or DEFAULT_KIND
        return kind, kind
    agent, settings = agents[0], config.settings
    usable = {name: settings.processors[name].kind for name in config.policies[agent].processors}
    default = settings.agents[agent].default_processor or settings.server.default_processor
    names = sorted(usable, key=lambda name: (name != default, usable[name] != DEFAULT_KIND, name))
    for name in names:
        if kind in (None, usable[name]):
            return (history.KIND if options.demo else usable[name]), name
    wrong_usage(f"--processor: in {config.path}, {agent} has no processor of the kind {kind}")


@contextmanager
def _reading_policy(flag: str) -> Iterator[None]:
    try:
        yield
    except (tomlfile.FileError, ValueError, OSError) as error:
        wrong_usage(f"{flag}: {error}")


def _candidate(
    options: Options, config: Config | None, agents: list[str], processor: str
) -> Candidate:
    with _reading_policy("--rules" if options.rules else "--pack"):
        pack = options.rules or (None if options.pack is None else find_pack(options.pack, Path()))
        if config is None:
            return candidates.without_config(
                processor, pack or find_pack(candidates.DEFAULT_PACK, Path())
            )
        candidate = candidates.from_config(config, agents)
        return candidate.with_pack(pack) if pack else candidate


def _compared(name: str, candidate: Candidate, agents: list[str]) -> Candidate:
    with _reading_policy("--compare"):
        path = find_pack(name, Path())
        if "agents" not in tomlfile.read_toml(path):
            return candidate.with_pack(path)
        if not agents:
            raise ValueError(f"{path} is a config, so name the one to compare it with in --config")
        other = load_config(path)
        if missing := [agent for agent in agents if agent not in other.policies]:
            raise ValueError(f"{path} has no agent `{missing[0]}`; choose one with --agent")
        return candidates.from_config(other, agents)


def _rates(options: Options, config: Config | None) -> RatesSettings:
    settings = config.settings.rates if config else RatesSettings()
    if options.usd_rates is not None:
        given = _usd_rates(options.usd_rates)
    elif options.demo and not options.ecb_url:
        given = history.USD_PER_UNIT | settings.usd_per_unit
    else:
        return settings.model_copy(update={"source": "ecb"}) if options.ecb_url else settings
    return settings.model_copy(update={"source": "fixed", "usd_per_unit": given})


def _usd_rates(text: str) -> Any:
    pairs = [pair.split("=") for pair in text.split(",") if pair.strip()]
    if not pairs or any(len(pair) != 2 for pair in pairs):
        wrong_usage("--usd-rates: write each currency's worth in USD, like EUR=1.08,GBP=1.27")
    rates = {currency.strip().upper(): rate for currency, rate in pairs}
    if len(rates) < len(pairs):
        wrong_usage("--usd-rates: a currency is there twice; keep one")
    return _read("--usd-rates", values.ExchangeRates, rates)


def _proxy(options: Options, config: Config | None) -> Proxy | None:
    if options.proxy is None:
        with common.clear_errors():
            proxy = config.proxy() if config else None
    else:
        setting = _read("--proxy", values.ProxyRef, options.proxy)
        try:
            proxy = values.reveal_proxy(setting, config.settings.server.no_proxy if config else ())
        except ValueError as error:
            wrong_usage(f"--proxy: {error}")
    if proxy and options.demo:  # Its shop is served by this very process.
        return replace(proxy, no_proxy=(*proxy.no_proxy, read_exemption("127.0.0.1")))
    return proxy


def _reports(options: Options, config: Config | None, kind: str, name: str) -> Reports:
    if kind not in WITH_REPORTS:
        wrong_usage(f"--report is only for --processor {listed(WITH_REPORTS, 'or')}")
    if not options.report:
        wrong_usage(
            f"{PROCESSORS[kind].brand} cannot be asked for its refunds: name a file with --report."
            f"\n{source_for(kind).key_advice}"
        )
    zone = options.timezone and _read("--timezone", values.Timezone, options.timezone)
    settings = config.settings.processors[name] if config else None
    return Reports(kind=kind, name=name, settings=settings, paths=options.report, zone=zone or None)


def _connection(options: Options, config: Config | None, kind: str, name: str) -> Connection:
    variable, base_url = PROCESSORS[kind].key_variable, options.base_url
    if base_url is not None:
        base_url = _read("--base-url", values.BaseUrl, base_url)
    if not options.key_file and not os.environ.get(variable, "").strip():
        wrong_usage(
            f"there is no key: put one in {variable}, or in a file named by --key-file.\n"
            f"{source_for(kind).key_advice}\nTo see a report without a key, pass --demo."
        )
    try:
        key = values.Secret(options.key_file or variable).reveal()
        if config:
            settings = config.settings.processors[name]
        else:
            settings = processor_settings.from_environment(kind, base_url)
        processor_settings.reveal(settings.own_secrets())
    except ValueError as error:
        wrong_usage(str(error))
    # A config's `live` vouches for its own key, which an audit never uses.
    settings = settings.model_copy(update={"base_url": base_url or settings.base_url, "live": None})
    origin = str(options.key_file or variable)
    return Connection(name=name, settings=settings, key=key, key_origin=origin)
