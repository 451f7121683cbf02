"""`seismo watch` on a folder."""

import gzip
import json
import shutil
import signal
import threading
import time
from datetime import timedelta

import pytest
from support.gateway import Reply
from support.records import converse, lines, record, traffic
from support.stack import STEP
from support.watching import eventually


def stored(watching):
    return watching.here.rows() if any(watching.here.root.glob("data/invocations/*/*.parquet")) else {}


def test_it_pages_when_a_period_closes_as_a_replay_does_and_not_again_after_a_kill(watching, receivers):
    watching.play("GGG")
    watching.log("BB")
    with watching.running(closes_in=3):
        eventually(lambda: "sent to webhook" in watching.output())
    watching.age_outbox()
    watching.play("B")
    watching.play("G" * 12)
    page, recovery = receivers.bodies("webhook")
    (incident,) = watching.here.json("alarms", "replay", "data")["incidents"]
    assert (page["at"], recovery["at"]) == (incident["opened_by"]["at"], incident["ended_at"])
    assert len(stored(watching)) == 18 * 20


@pytest.mark.parametrize(("history", "kinds"), [("BBB" + "G" * 12, []), ("BBB---", ["page"]), ("GGBBB", ["page"])])
def test_a_first_start_pages_only_for_what_is_still_wrong(watching, receivers, history, kinds):
    watching.here.write("logs/last-year.jsonl", lines(traffic("BBBB", watching.now - timedelta(days=400))))
    assert watching.play(history).stdout.count("UTC  ") == len(kinds)
    assert receivers.kinds() == kinds
    assert len(stored(watching)) == 20 * (4 + len(history.strip("-")))


def test_the_first_logs_may_be_copied_in_after_the_start(watching, receivers):
    watching.play("--")
    watching.now -= 2 * STEP
    watching.play("BB")
    assert receivers.kinds() == ["page"]


def test_history_that_is_copied_in_file_by_file_is_judged_whole(watching, receivers):
    watching.log("GG")
    rest = lines(traffic("GGBBBB", watching.now))
    watching.now += 6 * STEP
    with watching.running():
        eventually(lambda: (watching.here.root / "data/state/alarms.json").exists())
        watching.here.write("logs/rest.jsonl", rest)
        eventually(lambda: receivers.kinds() == ["page"])


def test_a_job_that_fails_and_ends_between_two_polls_pages(watching, receivers):
    watching.play("GGGG")
    watching.play("BBBB--")
    assert receivers.kinds() == ["page"]


def test_since_leaves_no_gap_after_a_restart(watching):
    watching.log("GG")
    watching.once("--since", (watching.now - STEP).isoformat())
    watching.log("GGG")
    watching.once("--since", "1m")
    assert len(stored(watching)) == 4 * 20


def test_under_cron_a_lasting_trouble_is_told_once_and_a_broken_project_stops_no_page(watching, receivers):
    watching.platform("webhook-platform")
    watching.play("GG")
    watching.here.write("prompts/other/prompt.yaml", "checks: {jsno: true}")
    assert "jsno" in watching.play("BB", status=1).stderr
    assert receivers.kinds() == ["page"]
    watching.age_troubles()
    watching.play("B", status=1)
    watching.play("B", status=1)
    (notice,) = receivers.bodies("webhook-platform")
    assert "jsno" in notice["text"]


def test_under_cron_an_input_that_cannot_be_read_holds_decisions_back_only_for_a_while(watching, receivers):
    other = watching.here.root / "other"
    other.mkdir()
    watching.inputs.append("other")
    watching.play("GG")
    (other / "loop").symlink_to("loop")
    watching.play("BB", status=1)
    assert receivers.tried == []
    watching.age_troubles()
    watching.once(status=1)
    assert receivers.kinds() == ["page"]


def test_late_logs_change_the_tables_and_never_a_decision(watching, receivers):
    start = watching.now
    watching.play("GG")
    watching.here.write("logs/late.jsonl", lines(traffic("BB", start, caller="late")))
    watching.play("G" * 12)
    assert (receivers.tried, len(stored(watching))) == ([], 16 * 20)


def test_sigterm_lets_a_page_on_its_way_be_recorded(watching, receivers):
    answer = threading.Event()
    receivers.script = lambda _: None if answer.wait(60) else Reply(500)
    watching.log("BB")
    with watching.running() as process:
        eventually(lambda: receivers.tried)
        process.send_signal(signal.SIGTERM)
        time.sleep(0.2)
        answer.set()
        assert process.wait(30) == 0
    watching.age_outbox()
    watching.play("B")
    assert len(receivers.tried) == 1


def test_a_kill_before_the_answer_loses_no_page_and_keeps_its_key(watching, receivers):
    killed = threading.Event()
    receivers.script = lambda _: None if killed.is_set() else killed.wait(60) and Reply(0)
    watching.log("BB")
    with watching.running():
        eventually(lambda: receivers.tried)
    killed.set()
    watching.age_outbox()
    watching.once()
    assert receivers.kinds() == ["page"] and len({post.body["incident"] for post in receivers.tried}) == 1


def test_two_at_once_page_once(watching, receivers):
    watching.log("GBB")
    both = [watching.here.start(*watching.arguments(), "--once") for _ in range(2)]
    for process in both:
        process.communicate(timeout=60)
    assert (receivers.kinds(), len(stored(watching))) == (["page"], 60)


def test_a_destination_that_comes_back_is_tried_again_without_a_restart(watching, receivers):
    receivers.script = lambda _: Reply(503) if len(receivers.tried) <= 3 else None
    watching.log("BB")
    with watching.running():
        eventually(receivers.kinds)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_file_that_is_still_being_written_is_loaded_whole_and_nothing_is_rejected(watching, pack):
    whole = pack(lines(traffic("GGG", watching.now)).encode())
    with watching.running() as process:
        watching.here.write("logs/growing", whole[: len(whole) * 2 // 3])
        watching.here.write("logs/later.jsonl", lines([record("later", at=watching.now)]))
        eventually(lambda: "later" in stored(watching))
        watching.here.write("logs/growing", whole)
        eventually(lambda: len(stored(watching)) == 61)
        process.terminate()
        assert process.wait(30) == 0
    assert watching.here.rejections() == [] and "rejected" not in watching.output()
    assert [row["verdict"] for row in stored(watching).values()].count("pass") == 60


def test_a_bad_record_is_rejected_once_and_its_neighbours_are_kept(watching):
    watching.here.write("logs/bad.jsonl", lines([record("a")]) + "{broken\n" + lines([record("b")]))
    assert "bad.jsonl:2" in watching.once().stderr
    assert watching.once().stderr == ""
    assert (len(watching.here.rejections()), set(stored(watching))) == (1, {"a", "b"})


def test_a_body_that_comes_after_its_record_is_judged(watching):
    name = "0f8fad5b-d9cb-469f-a165-70867728950e"
    call = record(name, at=watching.now, tags={"prompt": "digest"})
    call["output"] = {"outputBodyS3Path": f"s3://logs/data/{name}_output.json.gz", "outputTokenCount": 1}
    watching.here.write("logs/log.jsonl", lines([call]))
    with watching.running():
        eventually(lambda: stored(watching))
        assert stored(watching)[name]["skip_reason"] == "no_body"
        watching.here.write(f"logs/{name}_output.json.gz", gzip.compress(json.dumps(converse("{}")).encode()))
        # DuckDB cannot read a file while it is being replaced.
        eventually(lambda: watching.here.json("calls", "data")["calls"][0]["verdict"] == "pass")


def test_a_mute_holds_a_page_back_until_it_ends(watching, receivers):
    watching.play("G")
    watching.here.seismo("alarms", "mute", "digest", "--until", "4h", "--reason", "known", "--data", "data")
    watching.play("BBB")
    assert receivers.tried == []
    with watching.running():
        watching.here.seismo("alarms", "unmute", "digest", "--data", "data")
        eventually(lambda: receivers.kinds() == ["page"])


def test_an_edit_applies_while_it_runs_and_a_broken_one_leaves_the_last_good_project(watching):
    def verdict_of(name):
        call = record(name, converse("Sure!"), at=watching.now, tags={"prompt": "digest"})
        watching.here.write(f"logs/{name}.jsonl", lines([call]))
        eventually(lambda: name in stored(watching))
        return stored(watching)[name]["verdict"]

    with watching.running():
        watching.here.sidecar("checks: {jsno: true}")
        eventually(lambda: "keeping the last good project" in watching.output())
        assert verdict_of("before") == "fail"
        watching.here.sidecar("checks: {complete: true}")
        eventually(lambda: "the project has changed" in watching.output())
        assert verdict_of("after") == "pass"
        shutil.rmtree(watching.here.root / "prompts")
        eventually(lambda: "the last project still applies" in watching.output())
        assert verdict_of("emptied") == "pass"
    assert watching.output().count("jsno") == 1


def test_a_silent_source_is_told_to_the_platform(watching, receivers):
    watching.platform("webhook-platform")
    watching.play("G" * 24)
    watching.play("-" * 24)
    findings = [body["finding"] for body in receivers.bodies("webhook-platform")]
    assert findings == ["silent-source"]


def test_nothing_is_decided_while_the_input_cannot_be_read(watching, receivers):
    watching.play("G")
    watching.log("BB")
    with watching.running(closes_in=6):
        logs = watching.here.root / "logs"
        logs.rename(logs.with_name("away"))
        eventually(lambda: "cannot read logs" in watching.output())
        time.sleep(6)
        assert receivers.tried == []
        logs.with_name("away").rename(logs)
        eventually(lambda: receivers.kinds() == ["page"])


def test_its_own_files_are_not_read_as_logs_and_json_is_a_line_for_each_message(watching):
    watching.inputs = ["."]
    watching.play("G")
    watching.log("BB")
    (line,) = watching.once("--json").stdout.splitlines()
    assert json.loads(line)["destination"] == "webhook env:SEISMO_WEBHOOK"
    assert watching.here.rejections() == []


@pytest.mark.parametrize("arguments", [["-"], ["missing"], ["logs", "--every", "soon"], ["logs", "--lateness", "9d"]])
def test_wrong_usage(watching, arguments):
    watching.here.seismo("watch", *arguments, "--out", "data", status=2)
