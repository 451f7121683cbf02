"""`seismo conversations`, its saved query, and why caches miss."""

import random
import re
from datetime import timedelta

import pytest
from samtranslator.yaml_helper import yaml_parse
from support.agents import LAYOUTS, Agent, Turn
from support.records import START, asked, converse, failed, lines, record
from support.workspace import REPOSITORY, pick

LONG = "The build fails because the lock file names a version that was withdrawn last week."


def listed(here, *options):
    return here.json("conversations", "data", "--limit", "1000", *options)["conversations"]


def sizes(here, records):
    here.load(records)
    return {each["conversation_id"]: each["calls"] for each in listed(here)}


def task(name, layout="converse", **options):
    """Seven calls, of which one is throttled; four tool calls, of which two fail."""
    agent = Agent(name, layout, **options).hear("Hi").say("Hello!").hear(f"Fix build {name}.").use("ls")
    return agent.use("make", "test", result="Error: no rule").send(None).use("pwd").say(LONG).hear("Thanks").say("Bye")


def fleet():
    """Tasks that open alike and overlap, on both sides of midnight. Some trim their history, and one branches."""
    midnight = START.replace(hour=23, minute=59)
    agents = [task(f"t{n}", LAYOUTS[n % 5], at=midnight + timedelta(seconds=3 * n)) for n in range(15)]
    for agent in agents[:5]:
        for n in range(4):
            agent.turns[:-2] = [Turn("user", f"A summary, number {n}"), Turn("assistant", "Noted.")]
            agent.hear(f"And {agent.name} {n}?").say(f"{LONG} {agent.name} {n}")
    agents[0].turns.pop()
    agents[0].say("Another reply.")
    return [each for agent in agents for each in agent.records]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_task_is_rebuilt_in_every_layout(here, layout):
    rows = here.load(task("a", layout).records)
    (found,) = listed(here)
    assert pick(found, "conversation_id", "calls", "errors", "tool_calls", "tool_errors") == ("a-00000", 7, 1, 4, 2)
    assert found["cost_usd"] == pytest.approx(float(sum(row["cost_usd"] for row in rows.values())))
    linked = [row for row in rows.values() if row["previous_exchange_hash"]]
    assert {row["previous_exchange_hash"] for row in linked} < {row["exchange_hash"] for row in rows.values()}
    assert len(linked) == 6 and here.json("spend", "data")["cache_misses"] == []


def test_a_raw_prompt_is_linked_when_its_oldest_turns_are_dropped(here):
    def call(n):
        said = "".join(f"[INST] Question {k} [/INST] {LONG} {k}</s>" for k in range(max(0, n - 2), n))
        body = {"outputs": [{"text": f" {LONG} {n}", "stop_reason": "stop"}]}
        request = {"prompt": f"<s>{said}[INST] Question {n} [/INST]"}
        return record(f"r{n}", body, request=request, at=START + timedelta(seconds=n // 2))

    assert sizes(here, [call(n) for n in range(6)]) == {"r0": 6}


def test_the_order_of_loading_does_not_matter_and_sql_finds_the_same(here):
    records = [*fleet(), failed("bare"), record("no-body", None)]
    records += [record(f"s{n}", request=asked(str(n)), tags={"sessionId": "s"}) for n in range(3)]
    here.load(records)
    found = listed(here)
    assert sorted(each["calls"] for each in found) == [1, 1, 3] + [7] * 10 + [11] * 4 + [12]

    random.Random(1).shuffle(records)
    for part in range(3):
        here.write(f"part{part}.jsonl", lines(records[part::3]))
        here.seismo("run", f"part{part}.jsonl", "--out", "other")
    assert here.json("conversations", "other", "--limit", "1000")["conversations"] == found

    saved = yaml_parse((REPOSITORY / "infra/queries.yaml").read_text())["Resources"]["Conversations"]
    rows = here.sql(re.sub(r"WHERE day >= .*", "", saved["Properties"]["QueryString"]))
    same = ("conversation_id", "calls", "errors", "tool_errors")
    assert {(*pick(row, *same), float(row["cost_usd"])) for row in rows} == {
        pick(each, *same, "cost_usd") for each in found
    }


def test_calls_that_only_share_their_examples_stay_apart(here):
    def shot(n):
        agent = Agent(f"q{n}", at=START + timedelta(seconds=n), turns=[Turn("user", "Great!"), Turn("assistant", "+")])
        return agent.hear(f"Review {n}").say("+").records

    plain = Agent("real").hear("Great!").say("+", seconds=0).records
    assert sorted(sizes(here, plain + [each for n in range(6) for each in shot(n)]).values()) == [1] * 5 + [2]


def test_passages_that_are_dropped_from_the_history_break_no_link(here):
    agent = Agent("rag")
    for n in range(4):
        agent.hear(f"Passages {n}. Question {n}").say(f"{LONG} {n}")
        agent.turns[-2] = Turn("user", f"Question {n}")
    assert sizes(here, agent.records) == {"rag-00000": 4}


def test_a_missing_log_or_an_edited_answer_breaks_no_link(here):
    gap, edited = Agent("gap").hear("One").use("a").use("b").use("c").say("Done"), Agent("edited")
    for n in range(3):
        edited.hear(f"Question {n}").say(f"{LONG} [{n}]")
        edited.turns[-1] = Turn("assistant", LONG)
    assert sizes(here, gap.records[:1] + gap.records[2:] + edited.records) == {"gap-00000": 3, "edited-00000": 3}


def test_an_id_in_the_metadata_wins(here):
    agent = Agent("a", options={"tags": {"session_id": "1"}}).hear("One").use("a")
    agent.options = {"tags": {"session_id": "2"}}
    others = [record(f"b{n}", tags={"Conversation-Id": "f" * 32}, role=f"role{n}") for n in range(2)]
    others += [record("c", tags={"session_id": "1"}, role="another"), record("d", tags={"session_id": " "})]
    assert sizes(here, agent.use("b").say("Done").records + others) == {
        "a-00000": 1,
        "a-00001": 2,
        "b0": 2,
        "c": 1,
        "d": 1,
    }


def test_loops_are_marked_and_honest_work_is_not(here):
    stuck, swinging, working = (Agent(name).hear(name) for name in ("stuck", "swinging", "working"))
    for n in range(6):
        stuck.use("make", result="Error: no rule")
        swinging.use("ab"[n % 2])
        working.use(f"edit {n}").use("test")
    here.load(stuck.records + swinging.records + working.records)
    found = [
        pick(each, "conversation_id", "repeats", "is_loop", "repeated_tool")
        for each in listed(here, "--sort", "repeats")
    ]
    assert found == [
        ("stuck-00000", 5, True, "run"),
        ("swinging-00000", 4, True, "run"),
        ("working-00000", 1, False, None),
    ]
    assert "run, 5 repeats" in here.seismo("conversations", "data").stdout


def test_a_condition_picks_whole_conversations_and_a_limit_the_costliest(here):
    singles = [record(f"s{n}", tokens=(n, 1), at=START + timedelta(seconds=n)) for n in range(3000)]
    here.load(task("a").records + singles)
    assert [each["calls"] for each in listed(here, "--where", "outcome=error")] == [7]
    found = here.json("conversations", "data", "--limit", "3")
    assert ([each["conversation_id"] for each in found["conversations"]], found["matched"]) == (
        ["a-00000", "s2999", "s2998"],
        3001,
    )
    assert "No stored call matches" in here.seismo("conversations", "data", "--where", "caller=nobody").stdout


def test_the_first_few_of_many_files_are_the_first_of_the_whole_list(here):
    chance = random.Random(1)
    for day in range(12):
        times = [START + timedelta(days=day, seconds=n) for n in range(300)]
        calls = [record(f"{at:%d-%X}", tokens=(chance.randrange(50), 1), at=at) for at in times[1:]]
        here.write(f"logs/{day}.json", lines([failed(f"failed-{day}", at=times[0]), *calls]))
    here.seismo("run", "logs", "--out", "data")
    for order in ("cost_usd", "errors", "started_at"):
        few, whole = (here.json("conversations", "data", "--sort", order, "--limit", n) for n in ("20", "9999"))
        assert few == whole | {"conversations": whole["conversations"][:20]} and whole["matched"] == 3600


def test_any_call_gives_its_conversations_turns(here):
    here.load(
        [
            *task("a").hear("More").say("No", read=0, seconds=400).records,
            *task("b", at=START + timedelta(hours=1)).records,
            failed("bare"),
        ]
    )
    turns = here.json("conversations", "data", "a-00004")["turns"]
    assert [turn["context_tokens"] for turn in turns] == [1010, 2010, 3010, None, 4010, 5010, 6010, 7010]
    assert [turn["cache_miss"] for turn in turns] == [None] * 7 + ["expired"]
    said = here.seismo("conversations", "data", "a-00004").stdout
    assert "made 8 calls" in said and "ThrottlingException" in said and LONG not in said
    assert len(here.json("conversations", "data", "bare")["turns"]) == 1
    assert "no call with the request id x" in here.seismo("conversations", "data", "x", status=2).stderr


def test_forgotten_calls_keep_no_link(here):
    rows = here.load(task("a", options={"tags": {"tenant": "acme"}}).records)
    here.seismo("forget", "data", "--where", "tenant=acme")
    hashes = [name for name in rows["a-00001"] if re.search("exchange|messages_|history|tools?_.*hash", name)]
    assert len(hashes) == 6 and {row[name] for row in here.rows().values() for name in hashes} == {None}


def test_one_hard_conversation_with_a_trimmed_history_pages_nobody(here):
    here.sidecar("checks: {json: true}")
    tags = {"prompt": "digest"}
    calls = [
        record(f"c{n}", converse("{}"), request=asked(str(n)), at=START + timedelta(minutes=n), tags=tags)
        for n in range(90)
    ]
    hard = Agent("hard", at=START + timedelta(minutes=30), options={"tags": tags})
    for n in range(120):
        hard.turns = hard.turns[-4:]
        hard.hear(f"Again, {n}").say(f"{LONG} {n}", seconds=20)
    here.load(calls + hard.records)
    assert here.json("alarms", "replay", "data")["pages"] == []


def test_a_service_that_sends_one_session_id_with_every_call_still_pages(here):
    here.sidecar("checks: {json: true}")
    tags = {"prompt": "digest", "session_id": "default"}
    here.load(
        [
            record(
                f"c{n}",
                converse("{}" if n < 60 else "No"),
                request=asked(str(n)),
                at=START + timedelta(seconds=15 * n),
                tags=tags,
            )
            for n in range(140)
        ]
    )
    assert here.json("alarms", "replay", "data")["pages"] != []


def spoil(agent, cause):
    match cause:
        case "model":
            agent.options["model"] = "global.anthropic.claude-sonnet-4-5-20250929-v1:0"
        case "order":
            agent.tools = agent.tools[::-1]
        case "tools":
            agent.tools += ("write",)
        case "system":
            agent.system += " It is noon."
        case "history":
            agent.turns[2].results = [(agent.turns[2].results[0][0], "(cut)")]
        case "expired":
            agent.at += timedelta(minutes=6)
        case "region":
            agent.options["inferenceRegion"] = "us-west-2"


def test_each_cache_miss_has_its_cause_its_remedy_and_its_price(here):
    here.settings("prices: {discount: 10%}")
    records, causes = [], ["model", "order", "tools", "system", "history", "expired", "region", "unknown"]
    for cause in causes:
        agent = (
            Agent(cause, options={"role": cause, "inferenceRegion": "us-east-1"}).hear("Go").use("a").use("b").use("c")
        )
        spoil(agent, cause)
        records += agent.send(None).use("d", read=1000).say("Done").records
    here.load(records)
    misses = {each["caller"]: each for each in here.json("spend", "data")["cache_misses"]}
    # 2,000 tokens are written at $3.75 a million, and not read at $0.30.
    assert {caller: pick(each, "cause", "calls", "usd", "conversation_id") for caller, each in misses.items()} == {
        cause: (cause.replace("order", "tools"), 1, 0.00621, f"{cause}-00000") for cause in causes
    }
    assert "order of the tools" in misses["order"]["reason"] and "order" not in misses["tools"]["reason"]
    assert "the order of the tools changes between turns" in here.seismo("spend", "data").stdout
    assert [each["caller"] for each in here.json("spend", "data", "--where", "caller=system")["cache_misses"]] == [
        "system"
    ]


def test_a_runaway_is_one_cause_of_spend_and_is_named(here):
    usual = [task(f"t{day}", at=START + timedelta(days=day)) for day in range(14)]
    runaway = Agent("runaway", at=START + timedelta(days=12, hours=1)).hear("Fix it")
    for _ in range(60):
        runaway.use("make", result="Error: no rule")
    here.load([each for agent in [*usual, runaway] for each in agent.records])
    found = here.json("spend", "data")
    assert pick(found["changes"][0], "cause", "conversation_id") == ("conversation", "runaway-00000")
    assert sum(each["usd"] for each in found["changes"]) == pytest.approx(found["after_usd"] - found["before_usd"])
    assert sum(abs(each["usd"]) for each in found["changes"][1:]) < 0.1 * found["changes"][0]["usd"]
    assert "60 calls" in found["changes"][0]["reason"] and "loop" in found["changes"][0]["reason"]


def test_a_runaways_notice_names_its_conversation(here):
    usual = [record(f"c{n}", request=asked(str(n)), role="agent", at=START + timedelta(minutes=n)) for n in range(300)]
    runaway = Agent("runaway", at=START + timedelta(minutes=270)).hear("Fix it")
    for _ in range(200):
        runaway.turns = runaway.turns[-4:]
        runaway.use("make", seconds=5)
    here.load(usual + runaway.records)
    (notice,) = [each for each in here.json("alarms", "replay", "data")["notices"] if each["kind"] == "spend-shift"]
    assert f"seismo conversations data {notice['conversation']}" in here.seismo("alarms", "replay", "data").stdout
    (named,) = here.json("conversations", "data", notice["conversation"])["conversations"]
    assert pick(named, "calls", "is_loop") == (200, True)
