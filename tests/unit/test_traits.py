"""Shared code asks for an operation's traits, and never for its type."""

import ast
from typing import get_args

import pytest

from temper.state.traits import TRAITS, OperationType
from tests.support import ROOT

# Fields of users' resources whose values happen to be spelled like types of operation.
OTHER_MEANINGS = {"data_disks", "disruption", "repair"}


def names_a_type(node):
    return any(isinstance(part, ast.Constant) and part.value in TRAITS for part in ast.walk(node))


def questions_in(source):
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare(left=subject) | ast.Match(subject=subject):
                tests = [case.pattern for case in node.cases] if isinstance(node, ast.Match) else [node]
                if any(map(names_a_type, tests)) and getattr(subject, "attr", None) not in OTHER_MEANINGS:
                    yield node.lineno
            case ast.Dict(keys=keys) if sum(key is not None and names_a_type(key) for key in keys) > 1:
                if not any(isinstance(key, ast.Constant) and key.value == "None" for key in keys):  # of disruptions
                    yield node.lineno


def test_every_type_has_traits():
    assert set(TRAITS) == set(get_args(OperationType))


def test_no_code_but_the_traits_asks_which_type_an_operation_is():
    files = [
        file for layer in ("temper", "activities", "workflows", "workers") for file in (ROOT / layer).rglob("*.py")
    ]
    asking = [f"{file.relative_to(ROOT)}:{line}" for file in files for line in questions_in(file.read_text())]
    assert [place for place in asking if not place.startswith("temper/state/traits.py")] == []


@pytest.mark.parametrize(
    "source",
    [
        'job.type == "Reboot"',
        'due not in ("Provision", "Deprovision")',
        'match operation.type:\n case "Drain": pass',
        '{"Repair": 1, "Removal": 2}[type_]',
    ],
)
def test_each_way_of_asking_is_found(source):
    assert list(questions_in(source)) == [1]
