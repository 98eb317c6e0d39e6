"""The API server takes every manifest in the manual. In a dry run, since nothing may try to reach their addresses."""

import json

import pytest

from temper.api.infrastructure import API_VERSION
from tests import manual

DRY_RUN = "apply", "--server-side", "--force-conflicts", "--dry-run=server", "--validate=strict", "--output=name"

pytestmark = pytest.mark.core


def served(file):
    """The lab has no CRDs of the Cluster API provider. tests/unit/test_manual.py checks those kinds."""
    return [obj for obj in manual.manifests(file) if obj["apiVersion"] != API_VERSION]


def test_the_api_server_takes_every_manifest(bare_world):
    manifests = [obj for file in (*manual.PAGES, *manual.EXAMPLES) for obj in served(file)]
    items = [obj | {"metadata": obj["metadata"] | {"namespace": bare_world.namespace}} for obj in manifests]
    taken = bare_world.kubectl(*DRY_RUN, "-f=-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    assert len(taken.splitlines()) == len(items) > 0
