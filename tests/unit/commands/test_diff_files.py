"""The manifests that `temper diff` is given, as people save them; and cells in exported CSV."""

import csv
import json

import pytest

from temper.api.problems import UserError
from temper.cli.output import print_csv
from temper.commands.diff.files import read_manifests
from temper.commands.diff.objects import by_key
from temper.rules.manifests import applied, differences

HELM = "app.kubernetes.io/managed-by"
TEXT = """---
apiVersion: temper.metal/v1alpha1
kind: NodeSet
metadata: {name: web}
spec: {version: é, replicas: 2}
---
"""


def objects_in(*paths, recursive=False, namespace=None):
    wanted, _ = by_key(read_manifests(list(map(str, paths)), recursive=recursive), namespace, "default")
    return [manifest for _, manifest in wanted.values()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same_and_folders_are_read_as_by_kubectl(tmp_path, encoding):
    (tmp_path / "a.yaml").write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    (tmp_path / "README.md").write_text("{")
    (found,) = objects_in(tmp_path)
    assert found["spec"] == {"version": "é", "replicas": 2}
    (tmp_path / "more").mkdir()
    listed = {"apiVersion": "v1", "kind": "List", "items": [found | {"metadata": {"name": "db"}}]}
    (tmp_path / "more/b.json").write_text(json.dumps(listed))
    assert [len(objects_in(tmp_path, recursive=recursive)) for recursive in (False, True)] == [1, 2]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (TEXT * 2, "a.yaml:8: NodeSet web is also at .*a.yaml:2"),
        (TEXT.replace("NodeSet", "Nodeset"), "no kind Nodeset"),
        (TEXT.replace("name: web", "name: 7"), "metadata.name that is text"),
        (TEXT.replace("name: web", "name: web, namespace: other"), "in the namespace other, and not in metal"),
        ("apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n", "kubectl kustomize"),
        ("replicas: 3\n", "no Kubernetes object"),
        ("a: [\n", "not valid YAML"),
        ("[" * 500, "nested"),
    ],
)
def test_a_file_that_cannot_be_applied_is_refused_with_its_cause(tmp_path, text, words):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(UserError, match=words):
        objects_in(tmp_path, namespace="metal")


def test_after_a_server_side_apply_only_the_appliers_fields_go():
    owners = [
        {"manager": "kustomize-controller", "operation": "Apply", "fieldsV1": {"f:spec": {"f:version": {}}}},
        {"manager": "kubectl", "operation": "Update", "fieldsV1": {"f:spec": {"f:replicas": {}}}},
        {"manager": "temper-protect", "operation": "Apply", "fieldsV1": {"f:metadata": {"f:annotations": {"f:p": {}}}}},
    ]
    metadata = {"managedFields": owners, "annotations": {"p": "true"}}
    live = {"kind": "NodeSet", "metadata": metadata, "spec": {"version": "1", "replicas": 5}}
    after = applied(live, {"metadata": {}, "spec": {"url": ["https://u:MARKER@example.com/a?sig=MARKER"]}})
    assert [str(change).partition("…")[0] for change in differences(live, after)] == [
        'spec.version: "1" -> (not set)',
        'spec.url: (not set) -> ["https://***@example.com/a?***"]',
    ]


def test_a_member_with_no_settings_that_helm_no_longer_lists_goes_and_helms_own_labels_stay():
    fields = {"f:spec": {"f:members": {".": {}, "f:a": {}, "f:b": {}}}, "f:metadata": {"f:labels": {f"f:{HELM}": {}}}}
    metadata = {
        "managedFields": [{"manager": "helm", "operation": "Update", "fieldsV1": fields}],
        "labels": {HELM: "Helm"},
    }
    live = {"kind": "NodeSet", "metadata": metadata, "spec": {"members": {"a": {}, "b": {}}}}
    after = applied(live, {"metadata": {}, "spec": {"members": {"a": {"host": "h"}}}})
    assert after["metadata"]["labels"] == {HELM: "Helm"}
    assert list(map(str, differences(live, after))) == [
        "spec.members.b: {} -> (not set)",
        'spec.members.a.host: (not set) -> "h"',
    ]


def test_a_cell_that_begins_like_a_formula_stays_text(capsys):
    print_csv([["=1+1", " @SUM(A1)", "\t-2", "+3", "a;=b", 'say "hi",\nthen']])
    (row,) = csv.reader((printed := capsys.readouterr().out).splitlines())
    assert row == ["'=1+1", "' @SUM(A1)", "' -2", "'+3", "a;=b", 'say "hi", then']
    assert '"a;=b"' in printed
