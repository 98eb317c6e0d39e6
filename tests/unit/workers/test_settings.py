"""Settings from flags, variables and a file."""

import os

import pytest

from temper.api.problems import UserError
from temper.runtime.settings import WatcherSettings
from temper.runtime.sources import read_settings


@pytest.fixture
def read(tmp_path, monkeypatch):
    for name in [variable for variable in os.environ if variable.startswith(("TEMPER_", "TEMPORAL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.chdir(tmp_path)

    def read(file, *flags, **variables):
        (tmp_path / "temper.yaml").write_bytes(file.encode() if isinstance(file, str) else file)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return read_settings("temper-watcher", WatcherSettings, ["--config=temper.yaml", *flags])

    return read


def test_a_flag_beats_a_variable_which_beats_the_file_which_beats_temporal_s_own_variables(read):
    file = "temporal-address: file:1"
    assert read("{}", TEMPORAL_ADDRESS="standard:1").temporal_address == "standard:1"
    assert read(file, TEMPER_TEMPORAL_ADDRESS="").temporal_address == "file:1"
    assert read(file, TEMPER_TEMPORAL_ADDRESS="variable:1").temporal_address == "variable:1"
    assert read(file, "--temporal-address=flag:1").temporal_address == "flag:1"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_stay_as_they_were_typed(read, encoding):
    file = "---\r\nown_namespace: no\r\ntemporal-namespace: 010 # so\r\nstatus-port: '9090'\r\ntemporal-tls: yes\r\n"
    settings = read(f"{file}otlp-endpoint:\r\n---\r\n".encode(encoding))
    assert (settings.own_namespace, settings.temporal_namespace, settings.status_port) == ("no", "010", 9090)
    assert (settings.uses_tls, settings.otlp_endpoint) == (True, None)


def test_tls_is_on_once_something_needs_it(read):
    assert not read("{}").uses_tls
    assert read("{}", "--temporal-tls").uses_tls
    assert read("temporal-server-name: temporal.example").uses_tls
    assert read("{}", TEMPORAL_API_KEY="key").uses_tls


@pytest.mark.parametrize(
    ("file", "says"),
    [
        ("\ntemporalAdress: a:1", "temper.yaml:2: There is no setting temporalAdress. Did you mean temporal-address?"),
        ("\n", "is empty"),
        ("config: other.yaml", "no setting config"),
        ("status-port: 1\nstatus_port: 2", "temper.yaml:2: status_port is given twice"),
        ("\n\nstatus-port: 99999", "temper.yaml:3: status-port: Input should be less"),
        ("temporal-address: a:99999", "port from 1 to 65535"),
        ("log-level: {a: b}", "Nothing is nested"),
        ("log-level:info", "a space after the colon"),
        ("a: b\n\tc: d", "temper.yaml:2: This is not valid YAML"),
        ("{{ values }}: a", "render it first"),
        pytest.param("log-level: " + "[" * 2000, "is nested", id="deep"),
        pytest.param("#" * 300_000, "larger than 256 KiB", id="large"),
        (b"# caf\xe9", "UTF-8"),
        ("temporal-cert-file: temper.yaml", "go together"),
        ("temporal-ca-file: temper.yaml", "PEM"),
        ("temporal-tls: false\ntemporal-api-key-file: temper.yaml", "turned off"),
    ],
)
def test_a_bad_file_is_named_with_cause_and_cure(read, file, says):
    with pytest.raises(UserError) as raised:
        read(file)
    assert says in str(raised.value)


def test_a_mistyped_flag_gets_a_hint_and_its_value_is_not_repeated(read):
    with pytest.raises(UserError) as raised:
        read("{}", "--temporal-api-key=hunter2")
    assert str(raised.value) == "There is no flag --temporal-api-key. Did you mean --temporal-api-key-file?"


@pytest.mark.parametrize(
    ("file", "says"),
    [
        ("temporal-cert-file: temper.yaml\ntemporal-key-file: temper.yaml", "its own key"),
        ("temporal-api-key-file: temper.yaml", "one API key"),
    ],
)
def test_files_that_hold_no_credentials_are_refused(read, file, says):
    with pytest.raises(UserError, match=says):
        read(file).credentials()


def test_an_api_key_file_is_read_as_text_or_refused(read, tmp_path):
    (tmp_path / "key").write_bytes("key\r\n".encode("utf-8-sig"))
    settings = read("temporal-api-key-file: key")
    assert settings.credentials().api_key == "key"
    (tmp_path / "key").write_bytes(b"k\xe9y")
    with pytest.raises(UserError, match=r"^key is not UTF-8 text; save it as UTF-8\.$"):
        settings.credentials()
