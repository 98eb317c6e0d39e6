"""The resources, from their CRDs: so the page has what the API server enforces."""

from collections.abc import Iterator

from temper.api.base import Condition, Json, Wait
from temper.api.fields import SecretKeyRef, SecretRef, Selector
from temper.manifests import crds, provider
from temper.state.record import Record
from tools.reference.markdown import link, literal, prose, table
from tools.reference.schemas import FORMATS, limits, meaning, plain_type, rules

DEFINITIONS = [*crds.DEFINITIONS, *provider.DEFINITIONS]
SHARED = {
    model.__name__: crds.structural(crds.schema_of(model))
    for model in (Selector, SecretRef, SecretKeyRef, Condition, Wait)
}
"""Described once, at the end of the page."""
TITLES = ("Field", "Type", "Default", "Meaning")


def page() -> Iterator[str]:
    yield "# Resources"
    yield (
        "All are namespaced, and references stay inside their namespace. `[]` stands for each entry of a list, and "
        "`*` for each key of a map. A field that is required is so only where its parent is given."
    )
    yield table(("Kind", "API version", "Short name", "Longest name"), map(_summary, DEFINITIONS))
    for definition in DEFINITIONS:
        schema = crds.crd(definition)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
        yield f"## {definition.model.KIND.name}"
        yield prose(schema["description"])
        if definition.model is not Record:  # its fields are Temper's own affair
            yield from _spec_and_status(schema["properties"])
    yield "## Shared types"
    yield table(("String", "Form"), ((name, rules(form)) for name, form in FORMATS.items()))
    for name, schema in SHARED.items():
        yield f"### {name}"
        yield meaning(schema).strip()
        yield table(TITLES, _rows(schema))


def _summary(definition: crds.Definition) -> list[str]:
    kind = definition.model.KIND
    return [link(kind.name), literal(kind.api_version), literal(definition.short_name), str(definition.max_name)]


def _spec_and_status(parts: Json) -> Iterator[str]:
    yield table(("Field of `spec`", *TITLES[1:]), _rows(parts["spec"]))
    yield " ".join(limits(parts["spec"]))
    rows = _rows(parts.get("status", {}))
    yield table(("Field of `status`", "Type", "Meaning"), ((field, type_, text) for field, type_, _, text in rows))


def fields_of(schema: Json, prefix: str = "") -> Iterator[tuple[str, Json, bool]]:
    """The path and schema of each field at any depth, and whether it is required."""
    for name, field in schema.get("properties", {}).items():
        yield prefix + name, field, name in schema.get("required", ())
        path, element = _element(field)
        if not _shared(element):
            yield from fields_of(element, f"{prefix}{name}{path}.")


def _rows(schema: Json) -> Iterator[tuple[str, str, str, str]]:
    for path, field, required in fields_of(schema):
        _, element = _element(field)
        # An object's default is made of those of its fields, which have rows of their own.
        default = "" if "properties" in field else literal(field.get("default"))
        text = meaning(field)
        if element is not field and not _shared(element) and (of_each := meaning(element).strip()):
            text += f" Each: {of_each}"
        yield literal(path), _type(field), "required" if required else default, text


def _element(schema: Json) -> tuple[str, Json]:
    """What a list or a map holds in the end, and the way there."""
    for key, step in (("items", "[]"), ("additionalProperties", ".*")):
        if key in schema:
            path, element = _element(schema[key])
            return step + path, element
    return "", schema


def _shared(schema: Json) -> str | None:
    return next((name for name, known in SHARED.items() if known["properties"] == schema.get("properties")), None)


def _type(schema: Json) -> str:
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    if "additionalProperties" in schema:
        return f"map of {_type(schema['additionalProperties'])}"
    return link(name) if (name := _shared(schema)) else plain_type(schema)
