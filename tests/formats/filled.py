"""Instances of the models in which every field has a value, and none that has a choice has its default."""

import itertools
from datetime import UTC, datetime
from enum import Enum
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, TypeAdapter, ValidationError

TIME = datetime(2026, 1, 2, 3, 4, 5, tzinfo=UTC)
SHAPED_TEXTS = ("192.0.2.7", "192.0.2.0/24", "https://example.com/a", "00:00:5e:00:53:07", "90s", "64Gi", "25%")
EITHER_OR = {"FileSource": {"secret_ref"}, "NodeServiceSpec": {"playbook", "role"}}
"""The fields that are left out, of models that take only one of several."""


def filled(model, within=(), /, **given):
    values = {
        name: _value(field.rebuild_annotation(), name, field.default, (*within, model))
        for name, field in model.model_fields.items()
        if name not in given and name not in EITHER_OR.get(model.__name__, ())
    }
    return model(**values | given)


def _value(annotation, name, default, within):
    bare = get_args(annotation)[0] if get_origin(annotation) is Annotated else annotation
    origin, arguments = get_origin(bare), get_args(bare)
    if origin in (Union, UnionType):
        first = next(option for option in arguments if option is not NoneType)
        return None if within.count(first) > 1 else _value(_with_limits(first, annotation), name, default, within)
    if origin is list:
        return [_value(arguments[0], name, None, within)]
    if origin is dict:
        return {f"{name}-key".replace("_", "-"): _value(arguments[1], name, None, within)}
    if origin is Literal or (isinstance(bare, type) and issubclass(bare, Enum)):
        choices = arguments or list(bare)
        return next((choice for choice in choices if choice != default), default)
    if isinstance(bare, type) and issubclass(bare, BaseModel):
        return filled(bare, within)
    plain = {bool: [default is not True], int: [7, 1500], float: [7.5], datetime: [TIME], bytes: [b"\xff\x00"]}
    candidates = plain.get(bare) or itertools.chain([name.replace("_", "-"), name], SHAPED_TEXTS)
    return next(candidate for candidate in candidates if bare is Any or _fits(annotation, candidate))


def _with_limits(option, union):
    return Annotated[option, *union.__metadata__] if option is int and get_origin(union) is Annotated else option


def _fits(annotation, value):
    try:
        TypeAdapter(annotation).validate_python(value)
    except ValidationError:
        return False
    return True
