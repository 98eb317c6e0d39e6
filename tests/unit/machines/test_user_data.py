"""User data is refused if cloud-init would ignore it, or any part of it."""

import base64
import gzip
from email.mime.application import MIMEApplication
from email.mime.multipart import MIMEMultipart
from email.mime.text import MIMEText

import pytest

from temper.rules.machines.classes import user_data

CONFIG = "#cloud-config\npackages: [SECRET]\n"
JINJA = "## template: jinja\n"


def mime(*parts):
    attached = [MIMEText(*part) if isinstance(part[0], str) else MIMEApplication(*part) for part in parts]
    return MIMEMultipart(_subparts=attached).as_string()


TAKEN = [
    CONFIG,
    "#cloud-config\n",
    f"\n  {CONFIG.upper()}",
    CONFIG.replace("\n", "\r\n"),
    "#cloud-config\na: &a {b: 1}\nc: {<<: *a}\nd: !!binary aGk=\ne: é\n",
    "#cloud-config\nwrite_files:\n- content: |\n    MIME-Version: 1.0\n",
    "#!/bin/sh\necho {{ not yaml\n",
    "#cloud-boothook\necho\n",
    "#include\nhttps://example.com/a\n",
    "#include-once https://example.com/a\n",
    '#cloud-config-jsonp\n[{"op": "add", "path": "/a", "value": 1}]',
    "#cloud-config-archive\n- 'packages: [jq]'\n- {type: text/x-shellscript, content: '#!/bin/sh'}\n",
    f"{JINJA}#cloud-config\n\nwrite_files:\n-   content: |\n      name: '{{{{ ds.meta_data.name }}}}'\n",
    f"{JINJA}{{# why #}}\n{{% set a = [] %}}{{% do a.append(1) %}}\n#cloud-config\na: {{{{ a | tojson }}}}\n",
    f"{JINJA}{{% if v1.distro == 'debian' %}}\n#cloud-config\n{{% else %}}\n#!/bin/sh\n{{% endif %}}\n",
    f"{JINJA}{CONFIG}",
    mime(("packages: [jq]", "cloud-config"), ("#!/bin/sh\n# é", "x-shellscript"), (CONFIG, "plain")),
    mime((gzip.compress(CONFIG.encode()), "x-gzip"), (f"{JINJA}{CONFIG}", "jinja2"), (CONFIG, "x-shellscript")),
    mime(("#part-handler\ndef list_types(): return ['text/mine']", "part-handler"), ("anything", "mine")),
]
IGNORED = [
    ("packages: [SECRET]\n", "has no header"),
    (f"# a comment\n{CONFIG}", "has no header"),
    (f"---\n{CONFIG}", "has no header"),
    ("# cloud-config\npackages: [SECRET]\n", "has no header"),
    ("#upstart-job\nSECRET", "has no header"),
    (f"## template:jinja\n{CONFIG}", "has no header"),
    (base64.b64encode(CONFIG.encode()).decode(), "is base64"),
    (base64.encodebytes(gzip.compress(CONFIG.encode() * 9)).decode(), "is base64"),
    ("\n#!/bin/sh\nSECRET", "very first characters"),
    (f"{CONFIG}packages: [jq]\n", "repeats a key at line 3"),
    ("#cloud-config\n- SECRET\n", "no mapping"),
    ("#cloud-config packages\nSECRET\n", "no mapping"),
    (f"{CONFIG}---\nruncmd: []\n", "not valid YAML at line 3"),
    ("\n#cloud-config\na: [SECRET\n", "not valid YAML"),
    ("#cloud-config\na: !vault SECRET\n", "not valid YAML at line 2"),
    ("#cloud-config\na: *SECRET\n", "not valid YAML at line 2"),
    ("#cloud-config\na: !!int SECRET\n", "not valid YAML"),
    ("#cloud-config\nfqdn: {{ SECRET }}\n", "its first line must be `## template: jinja`"),
    (f"{JINJA}packages: [{{{{ SECRET }}}}]\n", "second line must be"),
    (f"{JINJA}#include\nhttps://example.com/SECRET\n", "second line must be"),
    (f"{JINJA}#cloud-config\n{{% if SECRET %}}\n", "not a valid Jinja template at line 3"),
    (f"{JINJA}#!/bin/bash\necho ${{#SECRET}}\n", "not a valid Jinja template"),
    (f"{JINJA}#cloud-config\na: {{{{ SECRET | b64encode }}}}\n", "filter .* at line 3"),
    (f"{JINJA}#cloud-config\na: 1\n\tSECRET: 2\n", "not valid YAML at line 4"),
    (f"\n{JINJA}{CONFIG}", "very first line"),
    ("#include\n# SECRET\n", "names no URL"),
    ("#cloud-config-jsonp\nSECRET", "no JSON patch"),
    ("#cloud-config-archive\ncontent: SECRET\n", "no list"),
    ("#cloud-config-archive\n- echo SECRET\n", "number 1, that .* no mapping"),
    ("#cloud-config-archive\n- {type: text/plain, content: SECRET}\n", "ignores there"),
    (mime((CONFIG, "cloud-config"), ("packages: [SECRET]", "plain")), "number 2, that has no header"),
    (mime((CONFIG, "yaml")), "a type that cloud-init ignores"),
    (mime(("a: [SECRET", "cloud-config")), "not valid YAML"),
    (mime(("echo SECRET", "x-shellscript")), "very first characters"),
    (mime((CONFIG, "jinja2")), "very first line"),
    (mime((b"SECRET", "gzip")), "damaged"),
    (mime((CONFIG, "cloud-config")).replace('boundary="', 'boundary="other'), "not marked by its boundary"),
    (mime((CONFIG, "cloud-config")).replace("MIME-Version: 1.0\n", ""), "has no header"),
    ("MIME-Version: 1.0\npackages: [SECRET]\n", "no content"),
]
ENDLESS = [
    "#cloud-config\na: " + "[" * 500 + "]" * 500,
    "#cloud-config\na0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
    f"{JINJA}#cloud-config\n" + "{{ " + "(" * 5000,
    "#cloud-config\n" + " " * 2**24,
    "".join(f'MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary="{n}"\n\n--{n}\n' for n in range(1500)),
]
PACKED = pytest.mark.parametrize("pack", [bytes, gzip.compress])


@PACKED
@pytest.mark.parametrize("text", TAKEN, ids=range(len(TAKEN)))
def test_what_cloud_init_acts_on_is_taken(text, pack):
    assert user_data(saved := pack(text.encode())) == saved


@PACKED
@pytest.mark.parametrize(("text", "says"), IGNORED, ids=range(len(IGNORED)))
def test_what_cloud_init_would_ignore_is_refused_and_not_quoted(text, says, pack):
    with pytest.raises(ValueError, match=says) as raised:
        user_data(pack(text.encode()))
    assert "SECRET" not in str(raised.value)


@pytest.mark.parametrize(
    "saved",
    [gzip.compress(CONFIG.encode())[:-9], gzip.compress(gzip.compress(CONFIG.encode()))],
    ids=["cut short", "packed twice"],
)
def test_gzip_that_cloud_init_cannot_unpack_is_refused(saved):
    with pytest.raises(ValueError, match=r"damaged|no header"):
        user_data(saved)


@pytest.mark.parametrize("text", ENDLESS, ids=range(len(ENDLESS)))
def test_user_data_past_the_limits_is_refused(text):
    with pytest.raises(ValueError, match=r"nests|more than"):
        user_data(gzip.compress(text.encode()))
