"""Every module of temper/rules has a property."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from hypothesis import is_hypothesis_test

import temper.rules


def named_by(code):
    inner = (constant for constant in code.co_consts if inspect.iscode(constant))
    return {*code.co_names, *(name for nested in inner for name in named_by(nested))}


def modules_used_by(function):
    """Directly, or through the helpers of its own file."""
    used = [function.__globals__.get(name) for name in named_by(function.__code__)]
    helpers = [value for value in used if inspect.isfunction(value) and value.__module__ == function.__module__]
    direct = {value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None) for value in used}
    return direct.union(*(modules_used_by(helper) for helper in helpers if helper is not function))


def test_every_module_of_the_rules_is_used_by_a_property():
    files = [importlib.import_module(f"{__package__}.{path.stem}") for path in Path(__file__).parent.glob("test_*.py")]
    tests = [test for file in files for name, test in vars(file).items() if name.startswith("test_")]
    used = set().union(*(modules_used_by(test.hypothesis.inner_test) for test in tests if is_hypothesis_test(test)))
    rules = {
        module.name for module in pkgutil.walk_packages(temper.rules.__path__, "temper.rules.") if not module.ispkg
    }
    assert rules
    assert rules - used == set(), "state what must always hold of each, as a @given test in tests/properties"
