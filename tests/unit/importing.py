"""Runs an import as the command does, and gives back what it would print."""

import base64
from dataclasses import dataclass

import yaml

from temper.importers import importer
from temper.importers.job import Options
from tests.support import ROOT, in_process

INPUTS = ROOT / "tests/imports"


@dataclass
class Printed:
    text: str
    lines: list[str]

    @property
    def objects(self):
        return {(made["kind"], made["metadata"]["name"]): made for made in yaml.load_all(self.text, yaml.CSafeLoader)}

    def spec(self, kind, name):
        return self.objects[kind, name]["spec"]

    def flags(self, kind, name):
        annotations = self.objects[kind, name]["metadata"].get("annotations", {})
        return {key.partition("/")[2] for key, value in annotations.items() if "temper" in key and value == "true"}

    def secret(self, name):
        return {key: base64.b64decode(value).decode() for key, value in self.objects["Secret", name]["data"].items()}

    def said(self, level, *words):
        return [line for line in self.lines if f": {level}: " in line and all(word in line for word in words)]


def imported(*files, **options):
    result = importer.run([str(file) for file in files], Options(**options))
    text = "" if result.refusal(strict=False) else "".join(result.output.documents())
    return Printed(text, [line.replace(f"{files[0].parent}/", "") for line in result.findings.lines()])


def by_command(*arguments):
    done = in_process("import", *arguments, env={})
    return Printed(done.stdout, done.stderr.splitlines())


def saved(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def edited(folder, name, old, new):
    text = (INPUTS / name).read_text()
    assert old in text
    return saved(folder, name, text.replace(old, new))
