"""Every module of temper/rules has a property."""

import importlib
import inspect
import pkgutil
from pathlib import Path

from hypothesis import is_hypothesis_test

import temper.rules


def named_by(code):
    inner = (each for each in code.co_consts if inspect.iscode(each))
    return {*code.co_names, *(name for each in inner for name in named_by(each))}


def modules_used_by(function):
    """Directly, or through the helpers of its own file."""
    used = [function.__globals__.get(name) for name in named_by(function.__code__)]
    helpers = [each for each in used if inspect.isfunction(each) and each.__module__ == function.__module__]
    direct = {each.__name__ if inspect.ismodule(each) else getattr(each, "__module__", None) for each in used}
    return direct.union(*(modules_used_by(each) for each in helpers if each is not function))


def test_every_module_of_the_rules_is_used_by_a_property():
    files = [importlib.import_module(f"{__package__}.{each.stem}") for each in Path(__file__).parent.glob("test_*.py")]
    tests = [each for file in files for name, each in vars(file).items() if name.startswith("test_")]
    used = set().union(*(modules_used_by(each.hypothesis.inner_test) for each in tests if is_hypothesis_test(each)))
    rules = {each.name for each in pkgutil.walk_packages(temper.rules.__path__, "temper.rules.") if not each.ispkg}
    assert rules
    assert rules - used == set(), "state what must always hold of each, as a @given test in tests/properties"
