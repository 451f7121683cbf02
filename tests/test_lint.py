"""Project files: every fault at once, and the same result however a file was saved."""

import pytest
from support.records import record
from support.workspace import SIDECAR

BAD_SETTINGS = """\
version: 1
caller:
  - {arn: "*", team: a}
accounts: {12345: {environment: prod}}
callers:
  - {team: growth}
  - {arn: mail-*, caller: x, traffic: liv}
prices:
  discount: 10
  overrides: [{model: anthropic.claude-sonet-4-6, input: "2,5", from: 01/02/2026}]
paging: {}
paging: {}
"""
BAD_SIDECAR = """\
owner: {team: core, topic: pages}
checks:
  requierd: [summary]
  length: {min: 9, max: 1}
  schema: missing.json
alarm:
  floor: 95
  period: 7m
  confidence: 1
versions:
  "2": {checks: {schema: ../../../outside.json}}
"""


def test_every_fault_has_a_file_a_line_and_a_hint(here):
    here.write("seismo.yaml", BAD_SETTINGS)
    here.write("prompts/a/prompt.yaml", BAD_SIDECAR)
    here.write("prompts/b/prompt.yaml", "checks:\n\tjson: true\n")
    schemas = {
        "c": '{\n"properties": {"a":\n{"type": "text"}}}',
        "d": '{\n"$ref": "http://127.0.0.1:9/s"}',
        "e": "{\n,}",
    }
    for prompt, schema in schemas.items():
        here.sidecar("checks: {schema: s.json}", prompt)
        here.write(f"prompts/{prompt}/s.json", schema)
    expected = {
        "prompts/a/prompt.yaml": {
            1: "SNS",
            3: "`required`",
            4: "above",
            5: "not exist",
            7: "95%",
            8: "5 minutes",
            9: "below 1",
            11: "in the project",
        },
        "prompts/b/prompt.yaml": {2: "tabs"},
        "prompts/c/s.json": {3: "/properties/a/type"},
        "prompts/d/s.json": {2: "never fetched"},
        "prompts/e/s.json": {2: "not valid JSON"},
        "seismo.yaml": {
            2: "`callers`",
            4: "12 digits",
            6: "no condition",
            7: "`live`",
            9: "share",
            10: "year first",
            12: "twice",
        },
    }
    found = {}
    for fault in here.json("lint", status=2)["faults"]:
        assert fault["hint"]
        found.setdefault(fault["file"], {}).setdefault(fault["line"], []).append(fault["message"] + fault["hint"])
    assert {file: sorted(lines) for file, lines in found.items()} == {
        file: sorted(lines) for file, lines in expected.items()
    }
    for file, lines in expected.items():
        for line, words in lines.items():
            assert words in " ".join(found[file][line])
    assert len(found["seismo.yaml"][10]) == 3
    assert "seismo.yaml:2: unknown key `caller`" in here.seismo("run", "-", "--out", "data", status=2).stderr
    assert not (here.root / "data").exists()


@pytest.mark.parametrize(("text", "words"), [("", "`version` is missing"), ("version: 2", "newer seismo")])
def test_the_format_is_versioned(here, text, words):
    here.write("seismo.yaml", text)
    assert words in here.seismo("lint", status=2).stderr


def test_what_is_silently_unused_is_a_warning(here):
    here.settings('callers: [{arn: "arn:aws:iam::111122223333:role/mail", prompt: digest}]')
    here.write("prompts/digest.yaml", SIDECAR)
    assert len(here.json("lint")["warnings"]) == 3


CLEAN = SIDECAR + "checks:\n  json: true\n  required: [summary]\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prompt.yaml", "\ufeff" + CLEAN.replace("\n", "\r\n\r\n")),
        ("prompt.yaml", CLEAN.encode("utf-16")),
        ("Prompt.YML", f"---\n{CLEAN}...\n"),
        (
            "prompt.yaml",
            SIDECAR + "Checks: {JSON: Yes, Required: summary}\nalarm: {Mode: OFF, max-error-rate: 5%, period: 1H}",
        ),
        ("prompt.yaml", SIDECAR + "checks: &all {json: true}\nversions: {'1': {checks: *all}}"),
    ],
)
def test_a_sidecar_as_people_save_it(here, name, content):
    here.write(f"prompts/digest/{name}", content)
    assert here.one(record("a", tags={"prompt": "digest"}))["failed_checks"] == ["json"]


@pytest.mark.parametrize(
    ("text", "kind", "words"),
    [
        ("prices: {discount: 1}", "faults", "1% or 100%"),
        ("prices: {overrides: [{model: deepseek.v3.2, region: us-east1, input: 1}]}", "faults", "a region"),
        ("prices: {overrides: [{model: 'anthropic.*', input: 1, output: 1}]}", "faults", "one model"),
        ("prices: {overrides: [{model: guardrails, units: {topicPolicyUnit: 1}}]}", "warnings", "topicPolicyUnits"),
        ("callers: [{arn: '*/app*', team: a}, {arn: '*/app/*', caller: b}]", "warnings", "first match"),
    ],
)
def test_settings_that_cannot_do_what_they_seem_to(here, text, kind, words):
    here.settings(text)
    assert words in str(here.json("lint", status=2 if kind == "faults" else 0)[kind])


@pytest.mark.parametrize(
    ("team", "entry", "settings", "faulty"),
    [
        ("growth", "slack", "", ["a", "b"]),
        ("growth", "webhook", "", ["a", "b"]),
        ("growth", "slack", "budgets: {core: {monthly_usd: 1, notify: {slack: 'secret:seismo/core'}}}", ["b"]),
        ("Core", "slack", "", []),
        ("growth", "slack", "shared_destinations: ['secret:seismo/core']", []),
        ("growth", "slack", "platform: {notify: {slack: 'secret:seismo/core'}}", []),
    ],
)
def test_a_sidecar_cannot_name_another_teams_channel(here, team, entry, settings, faulty):
    here.settings(settings)
    here.write("prompts/a/prompt.yaml", "owner: {team: core, notify: {slack: 'secret:seismo/core'}}")
    here.write("prompts/b/prompt.yaml", f"owner: {{team: {team}, notify: {{{entry}: 'secret:seismo/core'}}}}")
    faults = here.json("lint", status=2 if faulty else 0)["faults"]
    assert [fault["file"] for fault in faults] == [f"prompts/{name}/prompt.yaml" for name in faulty]
    if faulty:
        assert "shared_destinations" in here.seismo("sync", "--data", "s3://bucket", status=2).stderr
        here.write("logs/empty.json", "")
        assert "is also a destination of the team" in here.seismo("watch", "logs", "--out", "data", "--once").stderr
