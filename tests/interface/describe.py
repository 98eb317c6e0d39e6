"""All that users and earlier releases depend on, read from the code."""

import io
import json
from pathlib import Path

import typer
from pydantic import AliasChoices, TypeAdapter
from pydantic_core import to_jsonable_python
from pydantic_settings import CliSettingsSource
from temporalio import workflow

from temper.api.problems import Reason
from temper.cli.main import app
from temper.clients.temporal_access import STANDARD_VARIABLES
from temper.manifests import crds, provider
from temper.runtime.settings import GatewaySettings, WatcherSettings, WorkerSettings
from temper.state.kinds import RECORD_OF
from temper.state.work import Job, Target, Task
from tests.interface.facets import flatten
from workers.worker import WORKFLOWS
from workflows.nodes.drain import Drain
from workflows.runtime.operation import OperationWorkflow

PROCESSES = {"temper-worker": WorkerSettings, "temper-watcher": WatcherSettings, "temper-gateway": GatewaySettings}


def of_crd(crd):
    spec = crd["spec"]
    path, names = f"resource {spec['names']['kind']}", spec["names"]
    table = {
        path: {"enum": [crd["metadata"]["name"], names["singular"], *names["shortNames"], *names["categories"]]},
        f"{path}.scope": {"enum": [spec["scope"]]},
    }
    for version in (each for each in spec["versions"] if each["served"]):
        at = f"{path}.{version['name']}"
        table |= flatten(version["schema"]["openAPIV3Schema"], at)
        table[f"{at}.subresources"] = {"enum": list(version["subresources"])}
    return table


def of_type(annotation, path, **more):
    return flatten(TypeAdapter(annotation).json_schema(), path, **more)


def _as_typed(annotation):
    """A file that typer opens is given as a path."""
    return Path if isinstance(annotation, type) and issubclass(annotation, io.IOBase) else annotation


def of_command(command, path):
    table = {path: {}}
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for each in command.params:
        names = [f"<{arguments.index(each) + 1}>"] if each in arguments else [*each.opts, *each.secondary_opts]
        variables = [each.envvar] if isinstance(each.envvar, str) else each.envvar or []
        limits = {"minimum": each.min, "maximum": each.max, "default": to_jsonable_python(each.default)}
        for name in names:
            table |= of_type(_as_typed(each.type_descriptor.annotation), f"{path}.{name}", required=each.required)
            table[f"{path}.{name}"] |= {key: value for key, value in limits.items() if value is not None}
            table |= {f"{path}.{name}.${variable}": {} for variable in variables}
    for name, inner in getattr(command, "commands", {}).items():
        table |= of_command(inner, f"{path}.{name}")
    return table


def of_settings(model, path):
    table = flatten(model.model_json_schema(by_alias=False), path)
    for action in CliSettingsSource(model).root_parser._actions:
        table |= {f"{path}.{flag}": {} for flag in action.option_strings}
    for name, field in model.model_fields.items():
        alias = field.validation_alias or model.model_config["env_prefix"] + name
        table |= {
            f"{path}.${each.upper()}": {} for each in (alias.choices if isinstance(alias, AliasChoices) else [alias])
        }
        table |= {f"{path}.${STANDARD_VARIABLES[name]}": {}} if name in STANDARD_VARIABLES else {}
    return table


def of_workflow(class_):
    definition = workflow._Definition.must_from_class(class_)
    path = f"workflow {definition.name}"
    table = {path: {}}
    if issubclass(class_, OperationWorkflow):  # its signature takes anything, so that it can explain a bad input
        for model in (Task, *[Target] * bool(class_.ASKED_AS), *[Job] * (class_ is Drain)):
            table |= of_type(model, f"{path}.{model.__name__}")
    else:
        table |= _of_arguments(definition.arg_types, path)
    for kind in ("signals", "queries", "updates"):
        for name, handler in getattr(definition, kind).items():
            table |= {f"{path}.{name}": {"enum": [kind]}} | _of_arguments(handler.arg_types, f"{path}.{name}")
    return table


def _of_arguments(types, path):
    tables = (of_type(each, f"{path}.<{number}>", required=True) for number, each in enumerate(types or (), 1))
    return {key: facets for table in tables for key, facets in table.items()}


def describe():
    tables = [
        *(of_crd(crds.crd(each)) for each in (*crds.DEFINITIONS, *provider.DEFINITIONS)),
        # Their CRD takes anything, so the models are their schema.
        *(of_type(each.model_fields["spec"].annotation, f"record {each.PREFIX}") for each in RECORD_OF.values()),
        {f"reason {each}": {} for each in Reason},
        of_command(typer.main.get_command(app), "command temper"),
        *(of_settings(model, f"settings {name}") for name, model in PROCESSES.items()),
        *map(of_workflow, WORKFLOWS),
    ]
    return json.loads(json.dumps({path: facets for table in tables for path, facets in table.items()}))
