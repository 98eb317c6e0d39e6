"""A spreadsheet, however it was saved, gives what the clean one gives, or a message with the row and the column."""

import csv
import datetime
import io
import re
import shlex
import zipfile

import openpyxl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from temper.importers import files, read_table, read_workbook
from tests.support import ROOT, assert_one_line_error, run
from tests.unit.importing import INPUTS, by_command, edited, imported, saved

RACK = INPUTS / "rack.csv"
ROWS = list(csv.reader(RACK.read_text().splitlines()))
SHORT = ["name", "bmc_address", "bmc_username", "bmc_password"]


def as_text(rows, delimiter=",", end="\r\n"):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=end).writerows(rows)
    return text.getvalue()


def workbook(folder, rows, change=lambda sheet: None):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    change(book.active)
    book.save(folder / "rack.xlsx")
    return folder / "rack.xlsx"


def test_each_column_reaches_its_field():
    printed = imported(RACK)
    assert printed.lines == []
    assert printed.spec("Host", "a3-u01") == {
        "bmc": {
            "address": "https://192.0.2.11",
            "credentialsSecret": {"name": "a3-u01-bmc"},
            "caSecret": {"name": "bmc-ca"},
        },
        "bootMAC": "00:00:5e:00:53:a1",
        "nics": {"left": {"mac": "00:00:5e:00:53:a1"}, "right": {"mac": "00:00:5e:00:53:b1"}},
        "rootDisk": {"serial": "0042A"},
        "site": "fra-1",
    }
    labels = printed.objects["Host", "a3-u01"]["metadata"]["labels"]
    assert labels == {"role": "db", "batch": "089", "topology.kubernetes.io/zone": "a3"}
    assert printed.secret("a3-u01-bmc") == {"username": "operator", "password": "007310"}
    assert printed.secret("a3-u02-bmc")["password"] == 'Grüße;€,"x"'
    assert printed.spec("MetalMachine", "a3-u02")["addresses"] == {"ctlplane": ["198.51.100.12"]}
    assert printed.spec("Subnet", "ctlplane-198-51-100-0-24") == {
        "network": "ctlplane",
        "cidr": "198.51.100.0/24",
        "exclude": ["198.51.100.0/24"],
        "gateway": "198.51.100.1",
        "nameservers": ["198.51.100.2", "198.51.100.3"],
        "vlan": 30,
    }
    assert [printed.flags("Host", name) for name in ("a3-u01", "a3-u02")] == [{"protect"}, set()]
    assert [printed.flags("MetalMachine", name) for name in ("a3-u01", "a3-u02")] == [{"protect"}, {"paused"}]


def test_the_manual_s_list_with_a_vendor_s_titles_gives_the_host_that_it_says(tmp_path):
    page = (ROOT / "docs/importing.md").read_text()
    file = saved(tmp_path, "rack.csv", re.search(r"```csv\n(.*?)```", page, re.DOTALL)[1])
    printed = by_command(file, *shlex.split(re.search(r"temper import rack.csv (--map.*)", page)[1]))
    spec = printed.spec("Host", "7xk2m93")
    assert (spec["serial"], spec["bmc"]["address"]) == ("7XK2M93", "https://192.0.2.11")
    assert (spec["bootMAC"], printed.secret("7xk2m93-bmc")["password"]) == ("00:00:5e:00:53:11", "calvin")
    labels = printed.objects["Host", "7xk2m93"]["metadata"]["labels"]
    assert labels == {"topology.kubernetes.io/zone": "a", "server-model": "PowerEdge-R650"}


@pytest.mark.parametrize(
    ("header", "flags", "mac"),
    [
        ("name,iLO IP Address,NIC1 MAC,mac", [], "02"),
        ("name,IPMI IP,PXE MAC,NIC1 MAC", [], "01"),
        ("name,XCC IP,iDRAC MAC,NIC 1 MAC Address", [], "02"),
        ("Gerät,Adresse,mac,Port 2", ["--map=gerät=name", "--map=Adresse=BMC IP", "--map=Port 2=boot_mac"], "02"),
        ("name,bmc,mac,PXE MAC", ["--map=mac="], "02"),
    ],
)
def test_a_person_s_word_on_a_title_comes_before_temper_s_and_that_before_a_vendor_s(tmp_path, header, flags, mac):
    file = saved(tmp_path, "rack.csv", f"{header}\na,192.0.2.1,00:00:5e:00:53:01,00:00:5e:00:53:02\n")
    assert by_command(file, *flags).spec("Host", "a")["bootMAC"] == f"00:00:5e:00:53:{mac}"


def test_a_column_that_is_kept_as_a_label_keeps_its_meaning_and_a_mistyped_title_is_an_error(tmp_path):
    file = saved(tmp_path, "rack.csv", "name,bmc,In Use\na,192.0.2.1,yes\n")
    printed = by_command(file, "--map=In Use=provisioned", "--label=In Use")
    assert printed.flags("Host", "a") == {"protect"}
    assert printed.objects["Host", "a"]["metadata"]["labels"] == {"in-use": "yes"}
    mistyped = by_command(file, "--map=In Usage=provisioned")
    assert (mistyped.objects, "no title 'In Usage'" in mistyped.lines[0]) == ({}, True)


def test_a_vendor_s_title_is_not_taken_where_it_would_mislead(tmp_path):
    text = "S/N,Service Tag,iDRAC,bmc_secret,IPMI User,IPMI Password\n1,7XK2M93,192.0.2.1,shared,u,p\n"
    printed = imported(saved(tmp_path, "rack.csv", text))
    assert (list(printed.objects), printed.spec("Host", "7xk2m93")["serial"]) == ([("Host", "7xk2m93")], "7XK2M93")
    for text, words in (("S/N,name,bmc\n1,a,192.0.2.1", "row's number"), ("S/N,bmc\nTBD,192.0.2.1", "missing")):
        assert words in " ".join(imported(saved(tmp_path, "rack.csv", text)).lines)


def test_a_serial_is_given_once_and_a_placeholder_is_none(tmp_path):
    rows = [f"n{number},192.0.2.{number},{serial}" for number, serial in enumerate(["x1", "N/A", "N/A", "X1"], 1)]
    printed = imported(saved(tmp_path, "rack.csv", "\n".join(["name,bmc,S/N", *rows])))
    (error,) = [line for line in printed.lines if ": error: " in line]
    assert error.startswith("rack.csv, row 5: error: column C (S/N)")


def test_eks_anywheres_columns_are_read_and_an_address_with_no_machine_is_reported(tmp_path):
    header = "hostname,bmc_ip,bmc_username,bmc_password,mac,ip_address,netmask,gateway,nameservers,labels,disk,vendor"
    rows = [
        f"n{n},192.0.2.{n},u,p,00:00:5e:00:53:0{n},198.18.0.{n},255.255.0.0,,,type=cp,/dev/sdb,Dell" for n in (1, 2, 3)
    ]
    file = saved(tmp_path, "hardware.csv", "\n".join([header, *rows]))
    printed = imported(file)
    assert printed.spec("Host", "n2")["rootDisk"] == {"path": "/dev/sdb"}
    assert printed.said("dropped", "hardware.csv, row 2", "column F (ip_address)", "--class", "Likewise rows 3-4.")
    assert printed.said("dropped", "column L (vendor)")
    assert imported(file, machine_class="a", network="lan").spec("MetalMachine", "n2")["addresses"] == {
        "lan": ["198.18.0.2"]
    }


@seed(1)
@settings(max_examples=60, deadline=None)
@given(
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    delimiter=st.sampled_from(",;\t"),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    title=st.sampled_from([str, str.upper, lambda text: text.replace("_", " ").title()]),
    above=st.sampled_from([[], [["sep=;"]], [["Rack A3; by name, and site"], [], ["", ""]]]),
    mac=st.sampled_from(["00-00-5E-00-53-A2", "0000.5e00.53a2", "00005E0053A2", "00.00.5e.00.53.a2"]),
    order=st.permutations(range(len(ROWS[0]))),
    name=st.sampled_from(["rack.csv", "rack.txt"]),
)
def test_a_list_as_people_save_it_gives_the_same(
    tmp_path_factory, encoding, delimiter, end, title, above, mac, order, name
):
    header, first, second = [[row[index] for index in order] for row in ROWS]
    second[header.index("boot_mac")] = mac
    header = list(map(title, header))
    text = as_text([*above, header, [], first, [""] * 5, header, second, []], delimiter, end)
    assert imported(saved(tmp_path_factory.getbasetemp(), name, text.encode(encoding))).text == imported(RACK).text


@seed(1)
@settings(max_examples=150, deadline=None)
@given(st.text("aZ09 ,;\"'#=\\äßÿé€—™¤½", min_size=1), st.sampled_from(["utf-8", "utf-16-le", "utf-16-be"]))
def test_a_password_arrives_as_it_is(tmp_path_factory, password, encoding):
    text = "\ufeff" + as_text([SHORT, ["a", "192.0.2.1", "root", f"x{password}x"]])
    printed = imported(saved(tmp_path_factory.getbasetemp(), "a.csv", text.encode(encoding)))
    assert printed.secret("a-bmc")["password"] == f"x{password}x"


@pytest.mark.parametrize(("password", "encoding"), [("Grüße", "cp1252"), ("hasło", "cp1250"), ("пароль", "cp1251")])
def test_a_code_page_is_refused_and_not_guessed(tmp_path, password, encoding):
    text = as_text([SHORT, ["a", "192.0.2.1", "root", "plain"], ["b", "192.0.2.2", "root", password]])
    printed = imported(saved(tmp_path, "a.csv", text.encode(encoding)))
    assert printed.text == ""
    assert printed.said("error", "a.csv:3:", "not text in UTF-8", "CSV UTF-8")


def test_all_faults_come_at_once_and_quote_no_value(tmp_path):
    rows = [
        [*SHORT, "MAC", "IP", "netmask", "gateway"],
        ["a", "192.0.2.1", "u", "hunter2 ", "hunter2", "198.18.0.1", "24", "198.18.0.254"],
        ["a", "https://u:hunter2@192.0.2.2", "u", "1.23457E+11", "", "198.18.0.2", "24", "198.18.0.253"],
        ["c d", "192.0.2.1", "", "hunter2", "", "198.18.0.1", "", ""],
        ["d", "192.000.2.4", "u", "hunter", "2", "", "", "", "hunter2"],
        ["e", "192.0.2.256", "u", "p", "", "198.18.0.255", "24", "198.18.0.254"],
    ]
    printed = imported(saved(tmp_path, "a.csv", as_text(rows)))
    places = {(line.split(": ")[0][-1], line.split("column ")[1][0]) for line in printed.said("error")}
    assert {"".join(place) for place in places} == {
        "2D",
        "2E",
        "3A",
        "3B",
        "3D",
        "3H",
        "4A",
        "4B",
        "4C",
        "4G",
        "5I",
        "6B",
        "6F",
    }
    assert printed.text == ""
    assert "hunter" not in "".join(printed.lines)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("a,192.0.2.1,root,secret\n", "is a header"),
        ("name,mac\na,00:00:5e:00:53:01\n", "lacks the column bmc_address"),
        ("iDRAC IP,iDRAC User\n192.0.2.1,root\n", "lacks the column name. Add it, or give --map 'TITLE=name'"),
        ("name,hostname,bmc\na,b,192.0.2.1\n", "same as column A"),
        ('name,bmc\na,"192.0.2.1\nb,192.0.2.2\n', "row 2: error: A quote is not closed"),
        ("name,bmc\na,192.0.2.1\n".encode("utf-16")[:-1], "Save it as UTF-8"),
        (b"\xef\xbb\xbfname,bmc\n\xe4,192.0.2.1\n", "a.csv:2: error: It is not text"),
        (b"name,bmc\na,192.0.2.1\0\n", "Save it as UTF-8"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "old or an encrypted workbook"),
        (b"PK\x03\x04 cut short", "damaged"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(tmp_path, content, words):
    (line,) = imported(saved(tmp_path, "a.csv", content)).lines
    assert words in line


@pytest.mark.parametrize("address", ["192.0.2.1/24", "192.0.2.1/255.255.255.0"])
def test_a_bmcs_netmask_is_not_taken_for_a_path(tmp_path, address):
    printed = imported(saved(tmp_path, "a.csv", as_text([SHORT, ["a", address, "root", "secret"]])))
    assert printed.said("error", "bmc_address", "netmask")


@pytest.mark.parametrize(
    ("first", "second", "is_one"),
    [
        ("https://192.0.2.1", "ipmi://192.0.2.1", True),
        ("ipmi://bmc.example.com:623", "https://BMC.example.com/redfish/v1/Systems/1", True),
        ("https://192.0.2.1:443/redfish/v1/Systems/1/", "https://192.0.2.1/redfish/v1/Systems/1", True),
        ("https://192.0.2.1/redfish/v1/Systems/1", "https://192.0.2.1", True),
        ("https://192.0.2.1/redfish/v1/Systems/1", "https://192.0.2.1/redfish/v1/Systems/2", False),
        ("https://192.0.2.1:8001", "ipmi://192.0.2.1:6231", False),
    ],
)
def test_one_bmc_is_known_under_two_addresses(tmp_path, first, second, is_one):
    rows = [SHORT, ["a", first, "root", "secret"], ["b", second, "root", "secret"]]
    printed = imported(saved(tmp_path, "a.csv", as_text(rows)))
    assert (len(printed.said("error", "same BMC")), printed.text == "") == (is_one, is_one)


def test_an_arm_server_has_no_legacy_boot(tmp_path):
    rows = [[*SHORT, "architecture", "boot_mode"], ["a", "192.0.2.1", "root", "secret", "aarch64", "legacy"]]
    assert imported(saved(tmp_path, "a.csv", as_text(rows))).said("error", "only by UEFI")


def test_a_workbook_gives_the_same_with_numbers_merged_cells_and_other_sheets(tmp_path):
    def as_people_do(sheet):
        sheet["D3"], sheet["D3"].number_format, sheet["R3"], sheet["R4"] = 7310, "000000", 30, 30.0
        sheet.merge_cells("A1:F1")
        sheet.merge_cells("J3:J4")
        sheet.parent.create_sheet("Read me", 0).append(["Ask the night shift"])

    printed = imported(workbook(tmp_path, [["Rack A3"], *ROWS], as_people_do))
    assert printed.text == imported(RACK).text
    assert printed.said("skipped", "sheet Read me")


@pytest.mark.parametrize(
    ("value", "words"),
    [(7310, "as a number"), (datetime.date(2026, 3, 1), "as a date"), ("=A2", "no result"), ("#N/A", "error")],
)
def test_a_cell_that_a_workbook_has_changed_is_refused(tmp_path, value, words):
    printed = imported(workbook(tmp_path, [SHORT, ["a", "192.0.2.1", "root", value]]))
    assert printed.said("error", "row 2", "column D (bmc_password)", words)


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [
        (files, "MAX_BYTES", "larger than"),
        (read_table, "MAX_ROWS", "rows"),
        (read_workbook, "MAX_UNPACKED", "unpacks to"),
        (read_table, "MAX_CELLS", "cells"),
    ],
)
def test_past_a_limit_it_is_refused(tmp_path, monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 1)
    assert imported(workbook(tmp_path, ROWS)).said("error", words)
    assert module is read_workbook or imported(RACK).said("error", words)


def rewritten(file, old, new):
    with zipfile.ZipFile(file) as source, zipfile.ZipFile(file.with_name("b.xlsx"), "w") as target:
        assert old in source.read("xl/worksheets/sheet1.xml")
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(old, new))
    return file.with_name("b.xlsx")


def test_a_workbook_may_not_define_entities(tmp_path):
    file = rewritten(workbook(tmp_path, ROWS), b"<worksheet", b'<!DOCTYPE a [<!ENTITY b "c">]><worksheet')
    assert imported(file).said("error", "damaged")


def test_merged_cells_are_found_however_the_xml_is_spelled(tmp_path):
    file = workbook(tmp_path, ROWS, lambda sheet: sheet.merge_cells("J2:J3"))
    assert imported(rewritten(file, b' ref="J2:J3"', b"\n  ref='J2:J3'")).text == imported(RACK).text


def test_the_command_prints_manifests_and_findings_apart_and_tells_by_its_status(tmp_path):
    done = run("temper", "import", RACK, "-n", "metal")
    assert (done.returncode, done.stdout) == (0, imported(RACK, namespace="metal").text)
    assert "Paused: 1 MetalMachine" in done.stderr

    partial = edited(tmp_path, "rack.csv", ",192.0.2.11,", ",irmc://192.0.2.11,")
    done = run("temper", "import", partial)
    assert (done.returncode, done.stdout.count("kind: Host")) == (3, 1)
    assert "row 2: skipped: column B (bmc_address): The BMC is reached by its vendor" in done.stderr

    for arguments in ([partial, "--strict"], [RACK, tmp_path / "absent.csv"]):
        done = run("temper", "import", *arguments)
        assert (done.returncode, done.stdout) == (1, "")
    assert_one_line_error(run("temper", "import", RACK, "-n", "A B"), "--namespace")
