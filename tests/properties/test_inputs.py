"""What users hand in arrives as they gave it, or is refused with a cause. No secret comes out on the way."""

import base64
import gzip
import json
from urllib.parse import quote

from hypothesis import example, given
from hypothesis import strategies as st

from temper.api.base import digest
from temper.api.plays import HostResult
from temper.rules.fleet import builtin_services, drift, inventory, registry_mirrors, revisions
from temper.rules.images import checksums
from temper.rules.machines import classes
from tests.properties.strategies import assert_explained, one
from tests.unit.builders import class_spec
from tests.unit.fleets import frozen, inputs, member, node_set

SECRET = "correct-horse-battery"
encodings = one("utf-8", "utf-8-sig", "utf-16")
line_ends = one("\n", "\r\n")


def refusal_or(rule, *arguments):
    try:
        return rule(*arguments)
    except ValueError as error:
        refusal = error
    assert type(refusal) is ValueError, "a library's own error is no cause that a person can read"
    assert SECRET not in str(refusal)
    return None


file_names = one("a.qcow2", "b.qcow2", "aa.qcow2", "a.qcow2.sig", "a b.img")
forms = one("{hex}  {name}", "{hex} *{name}", "{hex}  ./{name}", "SHA256 ({name}) = {hex}")


@given(st.lists(file_names, min_size=1, unique=True), file_names, forms, encodings, line_ends)
def test_an_image_gets_its_own_checksum_or_none(listed, name, form, encoding, end):
    sums = {file: f"{number:064X}" for number, file in enumerate(listed, 10)}
    text = end.join(["# sums", *(form.format(hex=hex_, name=file) for file, hex_ in sums.items()), ""])
    found = refusal_or(checksums.digest_for, f"https://example.com/12/{quote(name)}?a=b", text.encode(encoding))
    assert found == (f"sha256:{sums[name].lower()}" if name in sums else None)


KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519" + bytes(36)).decode()
GOOD_LINES = (KEY, f"{KEY} me@example.com", f'from="192.0.2.1" {KEY}')
key_lines = one(*GOOD_LINES, "", "# a comment", SECRET, f"ssh-rsa {SECRET}", "-----BEGIN OPENSSH PRIVATE KEY-----")


@given(st.lists(key_lines, max_size=4), encodings, line_ends)
def test_public_keys_are_taken_all_or_not_at_all_and_are_never_quoted(lines, encoding, end):
    meant = [line for line in lines if line not in ("", "# a comment")]
    whole = meant and set(meant) <= set(GOOD_LINES)
    assert refusal_or(classes.public_keys, end.join(lines).encode(encoding)) == (meant if whole else None)


@given(
    one(b"", b"#cloud-config\n", b"#!/bin/sh\n", b"\x1f\x8b"),
    st.binary() | st.text(" :-[]{}&*!\"'\nab").map(str.encode),
)
def test_user_data_is_handed_on_untouched_or_refused_without_being_quoted(header, body):
    saved = header + f"password: {SECRET}\n".encode() + body
    assert refusal_or(classes.user_data, saved) in ((saved,) if header == b"#!/bin/sh\n" else (saved, None))


def machine_config(source, compression=None):
    files = [{"path": registry_mirrors.REGISTRIES_CONF, "contents": {"source": source, "compression": compression}}]
    return registry_mirrors.MachineConfig(metadata={"name": "m"}, spec={"config": {"storage": {"files": files}}})


@given(st.text("a %+,;#=é€"), st.booleans(), st.integers(0, 200))
def test_mirrors_arrive_whole_in_any_encoding_and_a_cut_archive_is_refused(comment, zipped, cut):
    text = f'# {comment}\n[[registry]]\nlocation = "a"\n[[registry.mirror]]\nlocation = "b"\n'
    data = gzip.compress(text.encode()) if zipped else text.encode()
    for source in (f"data:,{quote(data)}", f"data:text/plain;base64,{base64.b64encode(data).decode()}"):
        assert registry_mirrors.registries_conf(machine_config(source, "gzip" if zipped else None)) == text
    short = machine_config(f"data:,{quote(data[: cut % len(data)])}", "gzip")
    assert refusal_or(registry_mirrors.registries_conf, short) is None


variables = st.dictionaries(one("a", "b", "temper_set"), one("1", "{{ 6*7 }}"), max_size=2)


def set_with(own, of_member=None, sources=(), services=("motd",)):
    """The first two sources are the set's, and any others the member's."""
    vars_from = [{"secretRef" if source == "secret" else "configMapRef": {"name": source}} for source in sources]
    return node_set(
        services=[{"name": service} for service in services],
        ansible={"vars": own, "varsFrom": vars_from[:2]},
        members={"web-0": {"ansible": {"vars": of_member or {}, "varsFrom": vars_from[2:]}}},
    )


def revision_of(own, of_member, first, second, sources):
    return frozen(set_with(own, of_member, sources), services={"motd": {}}, maps={"first": first, "second": second})


configurations = st.tuples(
    variables,
    variables,
    variables,
    variables,
    one(["first", "second"], ["second", "first"], ["first", "first", "second"]),
)


@given(configurations)
def test_only_a_value_that_the_set_itself_gives_may_be_templated(configuration):
    own, of_member, *_ = configuration
    host = inventory.play_host(revision_of(*configuration), member("web-0"))
    assert all(host.variables[name] == (own | of_member)[name] for name in host.templated)
    assert "temper_set" not in host.templated
    assert host.variables["temper_set"] == "web"


@example(({}, {}, {"a": "1"}, {"a": "2"}, ["first", "second"]), [["second", "first"]] * 5, 4)
@given(configurations, configurations, st.integers(0, 4))
def test_a_machine_is_out_of_date_whenever_a_variable_has_changed_and_never_without_an_edit(before, other, edited):
    machine, after = member("web-0"), [*before[:edited], other[edited], *before[edited + 1 :]]
    old, new, place = revision_of(*before), revision_of(*after), inventory.surroundings(machine)
    parts = drift.wanted_parts(old.fingerprint, old.fingerprint.services[0], machine, place)
    machine.facts.applied = drift.after_play({}, "motd", parts, HostResult(state="Ok"), whole=True)
    changes = drift.config_changes(new.fingerprint, machine, place)
    assert changes or inventory.play_host(old, machine) == inventory.play_host(new, machine)
    assert not changes or list(before) != after
    machine.server.install.id = "reinstalled"
    assert drift.config_changes(old.fingerprint, machine, place)


results = st.builds(HostResult, state=one("Ok", "Failed", "Unreachable", "NotReached"), changed=one(0, 1))


@given(st.lists(st.tuples(one("old", "new"), results, st.booleans()), min_size=1, max_size=4))
def test_a_service_counts_as_applied_only_if_a_whole_run_passed_and_nothing_has_disturbed_it_since(plays):
    applied, on_the_machine = {"other": {}}, None
    for revision, result, whole in plays:
        applied = drift.after_play(applied, "motd", {"body": revision}, result, whole=whole)
        if result.state == "Ok" and whole:
            on_the_machine = {"body": revision}
        elif result.changed and not (result.state == "Ok" and on_the_machine == {"body": revision}):
            on_the_machine = None
        assert applied.get("motd") in (None, on_the_machine)
        assert "other" in applied


@given(st.lists(one("secret", "first", "absent"), unique=True), one(SECRET.encode(), SECRET.encode() + b"\xff"))
def test_a_secret_shows_in_no_fault_and_no_fingerprint_and_is_listed_for_redaction(sources, value):
    result = frozen(set_with({}, sources=sources, services=()), maps={"first": {}}, secrets={"secret": {"pw": value}})
    faults = ("absent" in sources) + ("secret" in sources and value.endswith(b"\xff"))
    public = json.dumps([fault.to_json() for fault in result] if faults else result.fingerprint.to_json())
    assert SECRET not in public
    if faults:
        assert len(result) == faults, "every fault at once"
        assert_explained(result[0])
    elif "secret" in sources:
        assert result.secrets == [SECRET]
        assert digest(None, digest({"pw": SECRET}), []) not in public, "a weak password could be found from that"


@given(st.lists(one(*builtin_services.BUILT_IN), unique=True), st.sets(one(*builtin_services.BUILT_IN)))
def test_built_in_services_need_no_input_and_give_way_to_the_users_own(names, own):
    wanted = set_with({}, services=names)
    revision = revisions.freeze(wanted, wanted.spec.services, inputs(services={name: {} for name in own}))
    assert [service.name for service in revision.services] == names
    assert all(
        (service.spec == builtin_services.BUILT_IN[service.name]) != (service.name in own)
        for service in revision.services
    )


ON_DISK = {"userDataSecret": {"name": "u"}, "networks": [{"network": "n"}], "erase": {"onReimage": "AllDisks"}}
ELSEWHERE = {"health": {"repair": "None"}, "hardware": {"minCPUs": 2}, "drain": {"timeout": "1m"}, "metaData": []}


@given(st.sets(one(*ON_DISK, *ELSEWHERE), max_size=3))
def test_an_approved_reinstall_waits_if_the_class_would_now_write_or_erase_anything_else(edits):
    edited = class_spec(**{key: (ON_DISK | ELSEWHERE)[key] for key in edits})
    assert (drift.class_digest(edited) == drift.class_digest(class_spec())) == edits.isdisjoint(ON_DISK)
