"""Reads the manual: its pages, and the links, command lines and manifests in them."""

import functools
import itertools
import re

import yaml
from markdown_it import MarkdownIt

from tests.support import ROOT
from tools.reference.resources import DEFINITIONS

PAGES = sorted(
    str(path.relative_to(ROOT)) for pattern in ("*.md", "docs/**/*.md", "deploy/**/*.md") for path in ROOT.glob(pattern)
)
EXAMPLES = sorted(str(path.relative_to(ROOT)) for path in ROOT.glob("deploy/examples/*.yaml"))
MODELS = {definition.model.KIND.name: definition.model for definition in DEFINITIONS}

# What an excerpt of each kind may leave out.
REQUIRED = {
    "Host": {"bmc": {"address": "https://192.0.2.7", "credentialsSecret": {"name": "bmc"}}},
    "MachineClass": {
        "image": {"url": "https://example.com/a.raw", "checksum": "sha256:" + "0" * 64},
        "kubernetes": {"cluster": {"kubeconfigSecret": {"name": "cluster"}}},
    },
}


@functools.cache
def tokens(page):
    blocks = MarkdownIt().enable("table").parse((ROOT / page).read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def scripts(page, section=None):
    found = _section(page, section) if section else tokens(page)
    return [token.content for token in found if token.type == "fence" and token.info in ("sh", "bash", "shell")]


def _section(page, heading):
    """The tokens under the second-level heading with this text."""
    inside = False
    for token, following in itertools.pairwise(tokens(page)):
        if token.type == "heading_open" and token.tag == "h2":
            inside = following.content == heading
        if inside:
            yield following


def manifests(file):
    """A file's manifests, with excerpts completed. A fence marked `yaml Host.spec` has part of a Host's spec."""
    if file in EXAMPLES:
        return list(yaml.safe_load_all((ROOT / file).read_text()))
    found = []
    for fence in tokens(file):
        if fence.type == "fence" and (excerpt := re.fullmatch(r"yaml (\w+)\.spec", fence.info)):
            found.append(_whole(excerpt[1], yaml.safe_load(fence.content)))
        elif fence.type == "fence" and fence.info.startswith("yaml"):
            assert fence.info == "yaml", "after `yaml`, write nothing or KIND.spec"
            found.extend(yaml.safe_load_all(fence.content))
    for script in scripts(file):
        for _, text in re.findall(r"-f - *<<'?(\w+)'?\n(.*?)^\1$", script, re.S | re.M):
            found.extend(yaml.safe_load_all(text))
    return [obj for obj in found if "kind" in obj or "apiVersion" in obj]


def _whole(kind, excerpt):
    spec = _merged(REQUIRED.get(kind), excerpt)
    return {"apiVersion": MODELS[kind].KIND.api_version, "kind": kind, "metadata": {"name": "excerpt"}, "spec": spec}


def _merged(base, over):
    if not (isinstance(base, dict) and isinstance(over, dict)):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}
