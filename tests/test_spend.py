"""`seismo spend`: each planted cause comes back to the cent, and every saving is one that the calls would give."""

import os
import shutil
from datetime import UTC, datetime, timedelta

import pytest
from support.records import asked, converse, failed, record

MONDAY = datetime(2026, 11, 2, tzinfo=UTC)
NEXT_MONDAY = MONDAY + timedelta(days=7)
GEO = "us.anthropic.claude-sonnet-4-6"
HAIKU = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
LONG = "rule " * 8000  # About 10,000 tokens.


def calls(caller, start, count, minutes, body=None, system=None, question=None, prompt=None, **options):
    """By default each costs $0.0075."""
    tags = {"caller": caller, "team": "growth"} | ({"prompt": prompt} if prompt else {})
    times = [start + timedelta(minutes=n * minutes) for n in range(count)]
    return [
        record(
            f"{caller}-{at}",
            body or converse(),
            at=at,
            tags=tags,
            request=asked(question or f"{at}", system),
            **options,
        )
        for at in times
    ]


def week(caller, start, **options):
    """Four calls a day."""
    return calls(caller, start, 28, 360, **options)


def spend(here, records, *arguments):
    here.load(records)
    found = here.json("spend", "data", *arguments)
    difference = found["after_usd"] - found["before_usd"]
    assert sum(each["usd"] for each in found["changes"]) == pytest.approx(difference, abs=1e-9)
    shutil.rmtree(here.root / "data/spend_rollup")
    assert here.json("spend", "data", *arguments) == found, "the calls must give what their sums did"
    return found


def changes(found):
    return {(each["caller"], each["cause"]): each["usd"] for each in found["changes"]}


def savings(here, records):
    return {(each["caller"], each["kind"]): each["usd"] for each in spend(here, records)["savings"]}


def test_every_planted_cause_comes_back(here):
    assessment = {"invocationMetrics": {"usage": {"contentPolicyUnits": 10}}}
    plans = {
        "steady": ({}, {}),
        "wordy-input": ({"tokens": (2000, 100, 5000, 0)}, {"tokens": (3000, 100, 5000, 0)}),
        "wordy-output": ({}, {"tokens": (2000, 300)}),
        "uncached": ({"tokens": (2000, 100, 10_000, 0)}, {"tokens": (12_000, 100)}),
        "cheaper": ({}, {"model": HAIKU}),
        "rerouted": ({}, {"model": GEO}),
        "guarded": ({}, {"body": converse(trace={"guardrail": {"inputAssessment": {"g": assessment}}})}),
    }
    records = [
        *week("busy", MONDAY),
        *calls("busy", NEXT_MONDAY, 56, 180),
        *week("old", MONDAY),
        *week("young", NEXT_MONDAY),
    ]
    for caller, (before, after) in plans.items():
        records += week(caller, MONDAY, **before) + week(caller, NEXT_MONDAY, **after)
    records += [failed(f"throttled-{n}", at=NEXT_MONDAY, tags={"caller": "steady"}) for n in range(9)]
    found = spend(here, [*records, record("unpriced", at=NEXT_MONDAY, model="acme.v1")])
    assert changes(found) == {
        ("busy", "calls"): 0.21,
        ("wordy-input", "input-length"): 0.084,
        ("wordy-output", "output-length"): 0.084,
        ("uncached", "cache"): 0.756,
        ("cheaper", "model"): -0.14,
        ("rerouted", "price"): 0.021,
        ("guarded", "other"): 0.042,
        ("young", "new"): 0.21,
        ("old", "gone"): -0.21,
    }
    assert found["changes"][0]["caller"] == "uncached" and found["unpriced_calls"] == 1


def test_it_says_when_the_cache_stopped_being_read(here):
    broke = NEXT_MONDAY + timedelta(days=1, hours=14, minutes=5)
    cached = calls("mailer", MONDAY + timedelta(minutes=5), 206, 60, prompt="digest", tokens=(2000, 100, 100_000, 0))
    here.load(cached + calls("mailer", broke, 130, 60, prompt="digest", tokens=(102_000, 100)))
    text = here.seismo("spend", "data").stdout
    assert "mailer/digest: +$35.10, its cache stopped being read on Tuesday at 14:05" in text


def test_one_model_growing_is_no_change_of_model(here):
    def both(start, tokens):
        return week("mixed", start) + week("mixed", start + timedelta(minutes=1), model=HAIKU, tokens=tokens)

    assert changes(spend(here, both(MONDAY, (2000, 100)) + both(NEXT_MONDAY, (9000, 100)))) == {
        ("mixed", "input-length"): 0.196
    }


def test_a_cause_is_something_that_the_caller_did(here):
    cached = {"tokens": (500, 100, 20_000, 1000)}
    plans = {
        "switched": (cached, cached | {"model": "global.anthropic.claude-opus-5-5"}),
        "longer-task": (cached, {"tokens": (500, 100, 120_000, 2000)}),
        "to-no-cache": ({"tokens": (0, 0, 10_000, 0)}, {"tokens": (10_000, 0), "model": "us.deepseek.r1-v1:0"}),
        "expired": (cached, {"tokens": (500, 100, 10_000, 11_000)}),
    }
    records = week("finished-moving", MONDAY + timedelta(minutes=1), model=HAIKU, tokens=(1000, 0))
    records += week("finished-moving", MONDAY, tokens=(9000, 0))
    for minute, tokens in enumerate((9000, 1000)):
        records += week("finished-moving", NEXT_MONDAY + timedelta(minutes=minute), model=HAIKU, tokens=(tokens, 0))
    for caller, (before, after) in plans.items():
        records += week(caller, MONDAY, **before) + week(caller, NEXT_MONDAY, **after)
    found = spend(here, records)
    assert changes(found) == {
        ("switched", "model"): 0.007,
        ("longer-task", "input-length"): 0.945,
        ("to-no-cache", "model"): 0.294,
        ("expired", "cache"): 0.966,
        ("finished-moving", "model"): -0.504,
    }
    assert "the share of its input that is read from the cache went from 93.0% to 46.5%" in str(found)


def test_time_after_the_last_call_is_no_fall(here):
    weekdays = [MONDAY + timedelta(days=day) for day in (0, 1, 2, 3, 4, 7, 8, 9)]
    records = [call for day in weekdays for call in calls("a", day, 4, 360)]
    found = spend(here, records, "--since", "2026-11-09", "--until", "2026-11-16")
    assert (found["before_usd"], found["after_usd"], found["changes"]) == (0.09, 0.09, [])
    assert (found["before_until"], found["until"]) == ("2026-11-05T00:00:00Z", "2026-11-12T00:00:00Z")
    assert found["forecast"] == here.json("spend", "data")["forecast"]

    assert here.json("spend", "data", "--since", "2026-11-12")["changes"] == []
    assert "nothing to compare" in here.seismo("spend", "data", "--since", "10m").stdout


def test_a_new_discount_is_a_change_of_price_whichever_project_asks(here):
    here.settings("prices: {discount: [{off: 20%, from: 2026-11-09}]}\n")
    assert changes(spend(here, week("a", MONDAY) + week("a", NEXT_MONDAY))) == {("a", "price"): -0.042}
    here.settings("")
    assert changes(here.json("spend", "data")) == {("a", "price"): -0.042}


def test_logs_that_stop_at_noon_show_no_fall(here):
    assert spend(here, calls("a", MONDAY, 14 * 24 + 12, 60))["changes"] == []


def test_a_chosen_time_and_slice(here):
    records = week("a", MONDAY) + week("b", MONDAY + timedelta(days=3))
    found = spend(here, records, "--since", "2026-11-05", "--until", "2026-11-07", "--where", "caller=b")
    assert (found["before_usd"], found["after_usd"]) == (0, 0.06)
    assert "the earlier time is short of calls" in here.seismo("spend", "data").stdout


def test_the_month_is_forecast_against_each_budget(here):
    here.settings("budgets: {growth: 0.8, idle: 5}\n")
    forecast = spend(here, week("a", MONDAY) + week("a", NEXT_MONDAY))["forecast"]
    growth, idle = forecast["budgets"]
    # Fourteen days at three cents are spent, and fifteen are left.
    assert (forecast["month"], growth["spent_usd"], growth["projected_usd"]) == ("2026-11", 0.42, 0.87)
    assert growth["is_over"] and not idle["is_over"]


def test_caching_is_suggested_only_where_the_traffic_gives_it(here):
    long = {"system": LONG, "tokens": (10_200, 100)}
    found = savings(
        here,
        calls("often", MONDAY, 20, 1, **long)
        + calls("now-and-then", MONDAY, 20, 20, **long)
        + calls("hourly", MONDAY, 20, 60, **long)
        + calls("nearly-hourly", MONDAY, 20, 59.5, **long)
        + calls("short-system", MONDAY, 20, 1, system="Be brief.", tokens=(10_200, 100))
        + calls("below-minimum", MONDAY, 20, 1, system=LONG[:12_000], tokens=(3100, 100), model=HAIKU)
        + calls("cannot-cache", MONDAY, 20, 1, model="meta.llama3-3-70b-instruct-v1:0", **long),
    )
    # A read saves $2.70 a million. A write costs $0.75 more for five minutes, and $3 more for an hour.
    assert found == {("often", "cache"): 0.5055, ("now-and-then", "cache"): 0.483}


def test_a_cache_that_loses_money_or_has_the_wrong_lifetime(here):
    def lasting(ttl):
        return converse(usage={"cacheDetails": [{"ttl": ttl, "inputTokens": 10_000}]})

    writes = {"system": LONG, "tokens": (200, 100, 0, 10_000)}
    reads = {"system": LONG, "tokens": (200, 100, 10_000, 0)}
    records = calls("rare", MONDAY, 10, 120, lasting("5m"), **writes)
    records += calls("too-short", MONDAY, 10, 20, lasting("5m"), **writes)
    records += calls("never-matches", MONDAY, 10, 1, lasting("5m"), **writes)
    for caller, ttl, minutes in (("too-long", "1h", 1), ("right", "5m", 1), ("right-hour", "1h", 20)):
        records += calls(caller, MONDAY, 1, 0, lasting(ttl), **writes)
        records += calls(caller, MONDAY + timedelta(minutes=minutes), 9, minutes, **reads)
    assert savings(here, records) == {
        ("rare", "cache-off"): 0.075,
        ("never-matches", "cache-off"): 0.075,
        ("never-matches", "cache"): 0.3105,
        ("too-short", "cache-lifetime"): 0.288,
        ("too-long", "cache-lifetime"): 0.0225,
    }


def test_a_cache_that_broke_is_the_first_saving(here):
    records = calls("bot", MONDAY, 30, 1, system=LONG, model=GEO, tokens=(200, 100, 10_000, 0))
    for minute in range(30, 50):
        at = MONDAY + timedelta(minutes=minute)
        records += calls("bot", at, 1, 0, system=f"It is {at}. {LONG}", model=GEO, tokens=(200, 100, 0, 10_000))
    first = spend(here, records)["savings"][0]
    # Twenty writes at $4.125 a million could have been reads at $0.33.
    assert (first["kind"], first["usd"]) == ("cache", 0.759) and "written again instead of read" in first["reason"]


def test_an_agent_with_caching_off_could_cache_its_history(here):
    def turn(task, number):
        said = [
            {"role": ("user", "assistant")[n % 2], "content": [{"text": f"{task} {n}"}]} for n in range(2 * number - 1)
        ]
        at = MONDAY + timedelta(minutes=number)
        return record(f"{task}-{number}", at=at, request={"messages": said}, tokens=(10_000 * number, 100))

    (saving,) = spend(here, [turn(task, number) for task in "ab" for number in range(1, 11)])["savings"]
    # Each task reads 450,000 tokens at $2.70 a million less, and writes 100,000 at $0.75 more.
    assert (saving["kind"], saving["usd"]) == ("cache", 2.28) and "18 of 20 calls" in saving["reason"]


def test_caching_is_suggested_only_where_the_model_and_operation_allow_it(here):
    def uncached(caller, model, tokens, operation):
        options = {"system": LONG[: 4 * tokens], "tokens": (tokens, 10), "model": model, "operation": operation}
        return calls(caller, MONDAY, 20, 1, **options)

    gpt, kimi, mythos = "global.openai.gpt-5.6-sol", "global.moonshotai.kimi-k3.1", "anthropic.claude-mythos-preview"
    records = uncached("gpt", gpt, 5000, "Responses") + uncached("gpt-chat", gpt, 5000, "ChatCompletions")
    records += uncached("kimi", kimi, 300, "InvokeModel") + uncached("kimi-converse", kimi, 300, "ConverseStream")
    records += uncached("mythos", mythos, 5000, "Converse") + uncached("mythos-short", mythos, 4000, "Converse")
    assert set(savings(here, records)) == {("gpt", "cache"), ("kimi", "cache"), ("mythos", "cache")}


def test_routing_and_waste(here):
    here.sidecar("checks: {json: true}\n")
    retry = MONDAY + timedelta(seconds=5)
    found = savings(
        here,
        calls("geo", MONDAY, 20, 60, model=GEO)
        + calls("no-global-rate", MONDAY, 20, 60, model="us.amazon.nova-pro-v1:0")
        + calls("cut", MONDAY, 4, 60, converse("{", stop="max_tokens"), prompt="digest")
        + calls("retried", MONDAY, 1, 0, converse("Sure!"), question="same", prompt="digest")
        + calls("retried", retry, 1, 0, converse("{}"), question="same", prompt="digest")
        + calls("loop", MONDAY, 5, 1, question="same")
        + calls("hourly-probe", MONDAY, 5, 60, question="same"),
    )
    assert found == {
        ("geo", "global-routing"): 0.015,
        ("cut", "cut-off"): 0.03,
        ("retried", "failed-checks"): 0.0075,
        ("loop", "repeats"): 0.03,
    }
    assert "Each figure is a ceiling" in here.seismo("spend", "data").stdout


def damage_in_place(file):
    """As a failing disk would, so that no listing shows it."""
    stat = file.stat()
    with file.open("r+b") as opened:
        opened.write(b"PAR1" + bytes(16))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_the_earlier_span_is_read_from_the_rollup_alone(here):
    here.load(week("a", MONDAY) + week("a", NEXT_MONDAY, tokens=(3000, 100)))
    found = here.json("spend", "data")
    (file,) = here.root.glob("data/invocations/day=2026-11-04/*.parquet")
    damage_in_place(file)
    assert "damaged" in here.seismo("report", "data", status=1).stderr
    assert here.json("spend", "data") == found


@pytest.mark.parametrize("harm", ["damaged", "outdated", "missing"])
def test_a_wrong_file_of_the_rollup_is_passed_over_and_then_rebuilt(here, harm):
    here.load(week("a", MONDAY) + week("a", NEXT_MONDAY))
    file = here.root / "data/spend_rollup/day=2026-11-10/hour-06.parquet"
    outdated = file.read_bytes()
    here.load(calls("late", NEXT_MONDAY + timedelta(hours=30), 3, 1))
    sound, found = file.read_bytes(), here.json("spend", "data")
    assert changes(found) == {("late", "new"): 0.0225}
    file.unlink()
    if harm != "missing":
        file.write_bytes(outdated if harm == "outdated" else sound[:-20])
    assert here.json("spend", "data") == found
    here.run()
    assert file.read_bytes() == sound


def test_a_repeat_is_found_across_the_end_of_an_hour_and_of_a_day(here):
    start = NEXT_MONDAY + timedelta(hours=23, minutes=58)
    repeated = calls("retry", start, 2, 9, question="same") + calls("slow", start, 2, 10, question="other")
    assert savings(here, repeated) == {("retry", "repeats"): 0.0075}
