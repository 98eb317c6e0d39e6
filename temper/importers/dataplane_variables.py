"""The OpenStack dataplane operator's Ansible variables and their sources, with passwords kept out of the open."""

import re
from typing import Any

from temper.api.base import Json, Metadata
from temper.api.node_set import SourceRef, VarsFrom
from temper.importers import values
from temper.importers.job import Job
from temper.importers.manifests import Manifest
from temper.importers.source import Field

_SECRET_NAME = re.compile(
    r"(pass(word|wd|phrase)?s?|secret|token|logins|credentials|(private|activation|api)_?keys?)$", re.I
)
_URL_WITH_LOGIN = re.compile(r"://[^/\s:@]+:[^/\s@{]+@")


def _holds_password(name: str, value: Any, *, suspect: bool = False) -> bool:
    """Judged by the name, or by a login in a URL. A template does not count: it only refers to a password."""
    suspect = suspect or bool(_SECRET_NAME.search(name))
    if isinstance(value, dict):
        return any(_holds_password(key, inner, suspect=suspect) for key, inner in value.items())
    if isinstance(value, list):
        return any(_holds_password(name, inner, suspect=suspect) for inner in value)
    if value in (None, "") or isinstance(value, bool):
        return False
    return (suspect and "{{" not in str(value)) or bool(_URL_WITH_LOGIN.search(str(value)))


def open_variables(variables: Field) -> tuple[Json, dict[str, Field]]:
    """Splits the variables into those that may stand in a spec, and those that hold a password."""
    found = {name: (variable, variable.take_json()) for name, variable in variables.entries().items()}
    secret = {name: variable for name, (variable, value) in found.items() if _holds_password(name, value)}
    return {name: value for name, (_, value) in found.items() if name not in secret}, secret


def settings(job: Job, source: Manifest, ansible: Field, owner: str) -> Json:
    """The Ansible settings that both a set and a member can have."""
    variables, secret = open_variables(ansible["ansibleVars"])
    sources = [found for entry in ansible["ansibleVarsFrom"].items() if (found := _vars_from(job, source, entry))]
    movable = {
        name: variable
        for name, variable in secret.items()
        if variable.text and "{{" not in variable.text and name.isidentifier()
    }
    for name, variable in secret.items():
        if name in movable:
            variable.note("It looks like a password, so it is moved to a Secret, which varsFrom names.")
        else:
            variable.drop(
                "It seems to hold a password. Put that in a Secret under varsFrom, and refer to its variable."
            )
    if movable and source.name:
        metadata = Metadata(name=f"{owner}-vars", namespace=source.namespace)
        job.output.add_secret(ansible, metadata, {name: variable.text.encode() for name, variable in movable.items()})
        sources.append(ansible.build(VarsFrom, secret_ref={"name": metadata.name}) or VarsFrom())
    return {
        "user": ansible["ansibleUser"].take(str),
        "port": ansible["ansiblePort"].take(values.whole(0, 65535)) or None,
        "vars": variables,
        "vars_from": sources,
    }


def _vars_from(job: Job, source: Manifest, entry: Field) -> VarsFrom | None:
    entry.note("Its values reach Ansible as text: not parsed as JSON, nor templated. Put any that must be under vars.")
    found = reference(job, source, entry)
    if found is None:
        return None
    key, ref = found
    return entry.build(VarsFrom, prefix=entry["prefix"].take(str), **{key: ref})


def reference(job: Job, source: Manifest, entry: Field) -> tuple[str, SourceRef] | None:
    """Which of configMapRef and secretRef it has, and what that refers to."""
    if bool(entry["configMapRef"]) == bool(entry["secretRef"]):
        entry.error("It needs either configMapRef or secretRef.")
        return None
    key, copy = ("secretRef", job.secret) if entry["secretRef"] else ("configMapRef", job.config_map)
    name = copy(source, entry[key]["name"])
    return (key, SourceRef(name=name, optional=bool(entry[key]["optional"].take(values.yes)))) if name else None
