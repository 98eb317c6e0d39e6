"""The settings of the three processes."""

from collections import defaultdict
from collections.abc import Iterator

from temper.api.base import Json
from temper.manifests import crds
from temper.runtime.settings import GatewaySettings, Settings, WatcherSettings, WorkerSettings
from tools.reference.markdown import literal, prose, table
from tools.reference.schemas import meaning, plain_type

PROGRAMS: dict[str, type[Settings]] = {
    "temper-worker": WorkerSettings,
    "temper-watcher": WatcherSettings,
    "temper-gateway": GatewaySettings,
}


def page() -> Iterator[str]:
    yield "# Settings"
    yield table(("Process", "Does"), ((literal(name), prose(model.__doc__)) for name, model in PROGRAMS.items()))
    yield (
        "Each setting is a flag, such as `--log-level`; a variable, such as `TEMPER_LOG_LEVEL`; and a key of the "
        "`--config` file, such as `log-level: debug`. They win in that order. In the file, a YAML list may stand for "
        "commas, and a relative path starts from the working directory. "
        "A process checks its settings as it starts, and finds Kubernetes as kubectl does."
    )
    for programs, rows in sorted(_rows_by_programs().items(), key=lambda entry: -len(entry[0])):
        yield f"## {'Every process' if len(programs) == len(PROGRAMS) else ' and '.join(programs)}"
        yield table(("Flag", "Type", "Default", "Meaning"), sorted(rows))


def flags_of(program: str) -> dict[str, Json]:
    """The schema of each, and in it whether it is `required`."""
    schema = crds.schema_of(PROGRAMS[program], by_alias=False)
    return {
        f"--{name.replace('_', '-')}": crds.structural(field) | {"required": name in schema.get("required", ())}
        for name, field in schema["properties"].items()
    }


def _rows_by_programs() -> dict[tuple[str, ...], list[tuple[str, ...]]]:
    programs_of = defaultdict(list)
    for program in PROGRAMS:
        for flag, schema in flags_of(program).items():
            type_ = "list" if "items" in schema else plain_type(schema)
            default = "required" if schema["required"] else literal(schema.get("default"))
            schema.pop("maxLength", None)  # no flag is likely to meet it
            programs_of[literal(flag), type_, default, meaning(schema)].append(program)
    rows: dict[tuple[str, ...], list[tuple[str, ...]]] = defaultdict(list)
    for row, programs in programs_of.items():
        rows[tuple(programs)].append(row)
    return rows
