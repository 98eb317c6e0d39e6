"""The generated reference is that of the code, and explains every field and setting."""

import pytest

from temper.manifests import crds
from temper.state.record import Record
from tests.support import ROOT
from tools import reference
from tools.reference import resources, settings


def test_the_reference_is_that_of_the_code():
    committed = {file.name: file.read_text() for file in (ROOT / "docs/reference").iterdir()}
    rendered = reference.render()
    stale = sorted(name for name in committed | rendered if committed.get(name) != rendered.get(name))
    assert stale == [], "run `make docs`"


def test_every_field_has_a_description():
    schemas = dict(resources.SHARED)
    for definition in resources.DEFINITIONS:
        parts = (
            crds.structural(crds.schema_of(definition.model))["properties"] if definition.model is not Record else {}
        )
        schemas |= {f"{definition.model.KIND.name}.{name}": parts[name] for name in ("spec", "status") if name in parts}
    bare = [
        f"{name}.{path}"
        for name, schema in schemas.items()
        for path, field, _ in resources.fields_of(schema)
        if not field.get("description")
    ]
    assert bare == [], "give each a docstring in its model, and run `make crds`"


@pytest.mark.parametrize("program", settings.PROGRAMS)
def test_every_setting_has_a_description(program):
    bare = [flag for flag, schema in settings.flags_of(program).items() if not schema.get("description")]
    assert bare == [], "give each a docstring in its model, and run `make docs`"
