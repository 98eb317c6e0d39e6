"""Puts each field's docstring into its model's JSON Schema.

pydantic can do that itself, but only by reading the source of every model as it is imported. That would be a fifth of
the time that a process or a command takes to start.
"""

import ast
import functools
import inspect
import itertools
import sys

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema


class WithDocstrings(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        found, model = super().model_schema(schema), schema["cls"]
        for name, field in model.model_fields.items():
            owner = next(base for base in model.__mro__ if name in inspect.get_annotations(base))
            if text := _docstrings(owner.__module__).get((owner.__name__, name)):
                found["properties"][field.alias or name if self.by_alias else name]["description"] = text
        return found


@functools.cache
def _docstrings(module: str) -> dict[tuple[str, str], str]:
    """By the names of the class and the field."""
    found = {}
    for class_ in ast.parse(inspect.getsource(sys.modules[module])).body:
        for pair in itertools.pairwise(class_.body) if isinstance(class_, ast.ClassDef) else ():
            match class_, *pair:
                case (
                    ast.ClassDef(name=owner),
                    ast.AnnAssign(target=ast.Name(id=field)),
                    ast.Expr(value=ast.Constant(value=str(text))),
                ):
                    found[owner, field] = inspect.cleandoc(text)
    return found
