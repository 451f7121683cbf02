"""Authoring, publishing and judging, with the registry in a folder."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.desk import owners
from support.model import Answer, Refusal
from support.records import SONNET
from support.workspace import pick

CHECKS = "checks: {json: true}\n"
LENIENT = CHECKS + "tolerances: {pass_rate: 10%, errors: 10%, truncation: 10%}\n"
DAILY = "{namespace: A, name: B, better: higher, dimensions: {V: '{version}'}, period: 1d}"


def findings(desk, *options, status=2):
    found = desk.json("lint", *options, status=status)
    return [
        (each["file"].split("/")[-1], each["line"], each["message"])
        for each in found["faults" if status else "warnings"]
    ]


def test_what_is_not_committed_is_not_published(desk):
    desk.write("One {{text}}", "checks: {schema: ../../shared.json}")
    desk.here.write("shared.json", "{}")
    desk.here.write("prompts/digest/system.j2", "Be concise.")
    assert "Git commit" in desk.refused("publish")
    desk.commit()
    for name in ("shared.json", "prompts/digest/template.j2"):
        desk.here.write(name, '{"type": "object"}')
        assert name in desk.refused("publish")
        desk.git("checkout", "--", name)
    (desk.here.root / "prompts/digest/system.j2").unlink()
    assert "system.j2" in desk.refused("publish")
    desk.git("checkout", "--", ".")

    # Nothing about another prompt stands in its way.
    desk.here.write("prompts/other/prompt.yaml", "checks: [")
    assert desk.release("publish") == {"version": "1"}
    assert desk.git("status", "--porcelain") == "?? prompts/other/"
    assert "did you mean digest?" in desk.seismo("release", "status", "digets", status=2).stderr
    assert "not valid YAML" in desk.seismo("release", "publish", "other", status=2).stderr


def test_only_a_change_of_meaning_makes_a_version(desk):
    assert desk.publish("One\n{{text}}\n", "checks: {json: true, complete: true}") == "1"
    same = "# A comment\nchecks:\n  complete: true\n  json: true\nalarm: {floor: 0.9}\nsample: 50%"
    assert desk.publish("\ufeffOne\r\n{{text}}\r\n", same.replace("\n", "\r\n")) == "1"
    assert desk.publish("One\n{{text}}\n", CHECKS) == "2"
    assert desk.publish("One\n{{text}}\n", CHECKS + "inference: {temperature: 0}") == "3"


def test_a_project_may_lie_deep_in_its_repository(desk):
    desk.owner += ", github: ['@acme/core']"
    desk.write("One {{text}}")
    desk.here.sidecar("checks: {json: true}", "weekly digest")
    desk.here.write("prompts/orphan/prompt.yaml", "owner: {team: core}")
    (desk.here.root / "ops").mkdir()
    (desk.here.root / "prompts").rename(desk.here.root / "ops/prompts")
    desk.commit()
    assert desk.release("publish", "--project", "ops") == {"version": "1"}
    owned = desk.seismo("codeowners", "--project", "ops")
    assert owned.stdout.splitlines()[1:] == [
        "/ops/prompts/digest/ @acme/core",
        r"/ops/prompts/weekly\ digest/ core@example.com",
    ]
    assert "orphan is left out" in owned.stderr


def test_naming_yourself_before_the_first_version_does_not_count(desk, tmp_path_factory):
    desk.write("One {{text}}")
    desk.commit()
    desk.become("intruder")
    desk.owner = owners("intruder")
    desk.write("One {{text}}")
    desk.commit()
    shallow = str(tmp_path_factory.mktemp("shallow"))
    desk.git("clone", "--quiet", "--depth=1", "--config=user.email=a@example.com", f"file://{desk.here.root}", shallow)
    assert "shallow clone" in desk.refused("publish", "--project", shallow)
    desk.release("publish")
    assert "deputy@example.com or owner@example.com" in desk.refused("approve", "1")


def test_an_owner_can_hand_over_in_a_commit(desk):
    desk.publish("One {{text}}")
    desk.owner = owners("Heir")
    desk.publish("One {{text}}")
    desk.refused("approve", "2")
    desk.become("heir")
    desk.release("approve", "2")


@pytest.mark.parametrize(
    ("template", "rest", "registry", "expected"),
    [
        ("a\n{{ text", "", "here", ("template.j2", 2, "not a valid template")),
        (" \n", "", "here", ("template.j2", 1, "is empty")),
        ("a\n{{ txet }}", "variables: [text]", "here", ("template.j2", 2, "`txet` is not among")),
        ("a\n\n{% if a %}b{% endif %}", "", "bedrock", ("template.j2", 3, "only plain")),
        ("{{ text | upper }}", "", "bedrock", ("template.j2", 1, "only plain")),
        ("{{ user.name }}", "", "bedrock", ("template.j2", 1, "only plain")),
        ("{{ true }}", "", "bedrock", ("template.j2", 1, "only plain")),
        ("{{ a__b }}", "", "bedrock", ("template.j2", 1, "refuses the name")),
        ("".join(f"{{{{v{n}}}}}" for n in range(21)), "", "bedrock", ("template.j2", 1, "Bedrock takes 20")),
        ("a", "inference: {stop_sequences: [a, b, c, d, e]}", "bedrock", ("prompt.yaml", 3, "takes 4")),
        ("a", "inference: {temperature: 1.5}", "here", ("prompt.yaml", 3, "from 0 to 1")),
        ("a", "inference: {max_token: 5}", "here", ("prompt.yaml", 3, "unknown key")),
        ("a", "checks: {tool: save}", "here", ("prompt.yaml", 3, "offers no tools")),
        ("a", f"release: {{metrics: {{m: {DAILY}}}}}", "here", ("prompt.yaml", 3, "ten whole periods")),
        ("a", "release: {share: 80%}", "here", ("prompt.yaml", 3, "to 50%")),
        (
            "a",
            "release: {metrics: {m: {namespace: A, name: B, better: higher}}}",
            "here",
            ("prompt.yaml", 3, "every version"),
        ),
        ("a", "eval: {smoke: none.jsonl}", "here", ("prompt.yaml", 3, "cannot read the smoke set")),
        ("a", "eval: {smoke: ../../../outside.jsonl}", "here", ("prompt.yaml", 3, "a file in the project")),
        ("a", "eval: {thresholds: {exact: 0.9}}", "here", ("prompt.yaml", 3, "unknown key")),
    ],
)
def test_lint_names_the_place_and_the_cause(desk, template, rest, registry, expected):
    desk.write(template, rest)
    ((file, line, message),) = findings(desk, "--registry", registry)
    assert (file, line) == expected[:2] and expected[2] in message


def test_lint_checks_ownership_and_leaves_the_pipeline_alone(desk):
    desk.write("{% for line in lines %}{{ line }}{{ range(2) }}{% endfor %}", CHECKS + "variables: [lines]")
    assert findings(desk, status=0) == []
    desk.owner = "team: core, contact: core@example.com"
    desk.write("{{ text }}")
    assert "nobody could approve" in findings(desk, "--registry", "s3://prompts")[0][2]
    desk.here.write("prompts/digest/prompt.yaml", "owner: {team: core}\n")
    assert ["`contact`" in message or "`model`" in message for _, _, message in findings(desk)] == [True, True]
    desk.here.write("logs/empty.jsonl", "")
    desk.here.run()

    desk.write("{{ text }}")
    desk.here.settings("metadata_keys: {version: [rev]}")
    assert "leaves unread" in findings(desk, status=0)[0][2]


def test_a_versions_block_corrects_a_frozen_contract_and_none_is_needed_to_have_it(desk):
    desk.go_live("One {{text}}")
    desk.write("One {{text}}", "versions: {'1': {checks: {complete: true}}}")
    desk.traffic(1)
    desk.load_logs()
    shutil.rmtree(desk.here.root / "prompts")
    # With no project file at all, the project that DATA keeps would be used.
    desk.here.settings("")
    desk.traffic(1)
    desk.load_logs()
    assert [row["verdict"] for _, row in sorted(desk.here.rows().items())] == ["pass", "fail"]


def judge(desk, status):
    (judged,) = desk.json("release", "judge", "data", status=status)["prompts"]
    return judged


def test_an_owner_accepts_a_shorter_answer_and_promotes_by_hand(desk):
    desk.model.clock = lambda: datetime.now(UTC) + timedelta(seconds=1)
    desk.model.script = lambda asked: Answer(json.dumps("x" * (50 if "brief" in asked.text else 100)), tokens=(9, 9))
    desk.go_live("Be concise: {{text}}", LENIENT)
    desk.start_canary("Be brief: {{text}}", LENIENT + "release: {share: 50%, soak: 0s, auto_promote: false}")
    desk.publish("Be terse: {{text}}")
    desk.release("approve", "3")
    assert "canary of version 2 is running" in desk.refused("canary", "3")
    assert "canary of version 2 is running" in desk.refused("promote", "3", "--skip-canary", "in a hurry")
    desk.traffic(20)
    desk.load_logs()
    assert judge(desk, 5)["canary"]["verdict"] == "undecided"
    desk.traffic(400)
    desk.load_logs()
    assert judge(desk, 4)["steps"][0]["reason"] == "length is worse, at 52 characters against 102 characters"

    assert "--reason" in desk.refused("approve", "2", "--accept", "length")
    assert "takes one of" in desk.refused("approve", "2", "--accept", "size", "--reason", "shorter is fine")
    approved = desk.release("approve", "2", "--accept", "Length", "--reason", "shorter is fine")["steps"]
    assert pick(approved[0], "accepted", "reason") == (["length"], "shorter is fine")
    desk.release("canary", "2")
    desk.traffic(400)
    desk.load_logs()
    assert judge(desk, 0)["steps"][0]["action"] == "canary-passed" and desk.live() == ("1", "2")
    assert desk.release("promote", "2")["steps"][0]["skipped_canary"] is False and desk.live() == ("2", None)


def test_a_canary_whose_responses_go_unchecked_is_not_promoted(desk):
    desk.model.clock = lambda: datetime.now(UTC) + timedelta(seconds=1)
    desk.go_live("One {{text}}")
    desk.start_canary("Two {{text}}", LENIENT + "sample: 0\nrelease: {share: 50%, soak: 0s}")
    desk.traffic(400)
    desk.load_logs()
    assert judge(desk, 5)["canary"]["why"] == "none of its responses has been checked"


@pytest.mark.parametrize(
    ("rest", "live"),
    [
        ("release: {auto_rollback: true}", "1"),
        ("", "2"),
        ("release: {auto_rollback: true}\nalarm: {mode: notify}", "2"),
    ],
)
def test_with_no_stack_a_replay_says_what_has_paged(desk, rest, live):
    desk.go_live("One {{text}}")
    desk.go_live("Two {{text}}", CHECKS + rest)
    start = datetime.now(UTC) + timedelta(seconds=1)
    desk.model.clock = lambda: start + timedelta(seconds=10 * len(desk.model.asked))
    desk.traffic(90)
    desk.load_logs()
    call = desk.model.asked[0].request_id
    answer = desk.json("audit", "digest", "--request", call, "--data", "data")
    assert pick(answer, "version", "stage", "published_by", "approved_by") == (
        "2",
        "production",
        *["owner@example.com"] * 2,
    )
    assert "has no call" in desk.seismo("audit", "--request", "other", "--data", "data", status=1).stderr
    narrowed = ["audit", "--request", call, "--data", "data", "--where"]
    assert desk.json(*narrowed, "version=2") == answer
    assert "has no call" in desk.seismo(*narrowed, "version=1", status=1).stderr

    judge(desk, 4 if live == "1" else 0)
    assert desk.live() == (live, None)


def test_a_rollback_goes_further_only_when_told_where_and_never_forward(desk):
    for number in range(1, 4):
        desk.go_live(f"{number} {{{{text}}}}")
    desk.start_canary("4 {{text}}")
    assert "the canary of version 4 has ended" in desk.seismo("release", "rollback", "digest", "2").stderr
    assert desk.live() == ("2", None)
    assert "seismo release rollback digest 1" in desk.seismo("release", "rollback", "digest").stdout
    assert "to go forward" in desk.refused("rollback", "3")
    desk.release("rollback", "1")
    assert desk.live() == ("1", None)


def test_the_rust_client_logs_failures_without_their_text(desk):
    desk.go_live("{{ text.missing }}")
    answers = iter(
        [Refusal(400, "ValidationException"), Answer("a b", breaks="throttlingException"), Answer("a b", breaks="")]
    )
    desk.model.script = lambda _: next(answers)
    with desk.client(cache_seconds=0) as client:
        assert (
            "line 1 of template.j2" in (error := client.invoke({"text": "s3cret"})["error"]) and "s3cret" not in error
        )
        assert "not a prompt's name" in client.invoke({}, prompt="../digest")["error"]
        desk.go_live("{{ text }}")
        # Damage to staging must not keep production's new version from a client.
        desk.here.write(".seismo/registry/prompts/digest/staging.json", "torn")
        errors = [
            client.invoke({"text": "s3cret"}, stream=stream)["error"].split(": ")[1] for stream in (False, True, True)
        ]
    assert errors == ["ValidationException", "ThrottlingException", "no answer"]
    lines = desk.client_lines()
    assert [pick(line, "Outcome", "Version") for line in lines] == [("error", "1")] + [("error", "2")] * 3
    assert lines.pop(0)["Error"] == "InvalidVariables"
    assert all(line["RequestId"] for line in lines) and "s3cret" not in str(lines) and "_aws" not in str(lines)
    assert desk.model.asked[0].model_id == SONNET


def test_a_name_that_arrives_by_a_merge_or_under_another_address_approves_nothing(desk):
    desk.publish("One {{text}}")
    desk.git("switch", "--quiet", "--create", "topic")
    desk.become("1+intruder.noreply")
    desk.owner = owners("owner", "intruder")
    desk.write("One {{text}}")
    desk.commit()
    desk.become("owner")
    desk.git("switch", "--quiet", "main")
    desk.here.write("prompts/digest/notes.md", "By the owner")
    desk.commit()
    desk.git("merge", "--quiet", "--no-edit", "topic")
    assert desk.release("publish") == {"version": "2"}
    desk.become("intruder")
    assert "may not approve" in desk.refused("approve", "2")


def test_a_version_is_never_guessed_where_a_rerun_could_mean_another(desk):
    desk.go_live("1 {{text}}")
    desk.start_canary("2 {{text}}")
    desk.release("approve", desk.publish("3 {{text}}"))
    assert "2 is the canary, and 3 the newest" in desk.refused("promote", "--skip-canary", "urgent")
    desk.release("abort")
    desk.release("promote", "--skip-canary", "urgent")
    desk.release("rollback", "--reason", "it rambles")
    assert "it rambles" in desk.refused("canary")
    assert "rolled back" in desk.seismo("release", "status", "digest").stdout


def test_a_rollback_takes_out_the_version_that_paged_wherever_it_is(desk):
    desk.go_live("1 {{text}}")
    desk.go_live("2 {{text}}")
    desk.start_canary("3 {{text}}")
    for version, live in [("3", "2"), ("3", "2"), ("2", "1"), ("2", "1")]:
        desk.release("rollback", "--from", version)
        assert desk.live() == (live, None)
    desk.release("approve", "3")
    desk.release("canary", "3")
    desk.release("rollback")
    assert desk.live() == ("1", None)

    pointer = desk.here.root / ".seismo/registry/prompts/digest/production.json"
    pointer.write_text(pointer.read_text().replace('"version":"1"', '"version":"3"'))
    assert "edited by hand" in desk.seismo("audit", "digest").stderr
    assert desk.release("rollback")["production"] == "3"
    assert desk.release("rollback", "1")["production"] == "1" and desk.actions()[-1] == "repoint 1"


@pytest.mark.parametrize(("answer", "status", "live"), [("{}", 0, "2"), ("{!", 4, "1")])
def test_the_first_version_with_checks_is_held_to_its_floor(desk, answer, status, live):
    desk.model.clock = lambda: datetime.now(UTC) + timedelta(seconds=1)
    desk.model.script = lambda _: answer
    desk.go_live("One {{text}}", "")
    desk.start_canary("Two {{text}}", LENIENT + "release: {share: 50%, soak: 0s}", accept="tolerances")
    desk.traffic(400)
    desk.load_logs()
    desk.json("release", "judge", "data", "--dry-run", status=status)
    assert desk.live() == ("1", "2")
    judge(desk, status)
    assert desk.live() == (live, None)


def test_a_caller_that_lacks_a_new_variable_stays_on_production_and_holds_the_canary_back(desk):
    desk.model.clock = lambda: datetime.now(UTC) + timedelta(seconds=1)
    desk.model.script = lambda _: "{}"
    desk.go_live("One {{text}}", LENIENT)
    desk.release("approve", desk.publish("Two {{text}}{{language}}", LENIENT + "release: {share: 50%, soak: 0s}"))
    assert "must send: language" in desk.seismo("release", "canary", "digest").stderr
    assert set(desk.traffic(20)) == {"1"}
    with desk.client(caller="updated") as client:
        assert {client.invoke({"text": f"{n:04}", "language": ""}, str(n))["version"] for n in range(400)} == {"1", "2"}
    desk.load_logs()
    assert judge(desk, 5)["canary"]["why"] == "mailer has never called it, and may not be sending language"
    desk.release("approve", "2", "--accept", "variables", "--reason", "the mailer is retired")
    assert judge(desk, 0)["steps"][0]["action"] == "promote"
