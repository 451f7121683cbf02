"""A model's end of life is in the price table, and those who call the model hear of it in time."""

import json
from datetime import UTC, datetime, timedelta

from support.records import lines, record
from support.workspace import pick

LLAMA = "meta.llama3-3-70b-instruct-v1:0"  # Retires on 2027-03-30, which is 90 days after 2026-12-30.
JANUARY = datetime(2027, 1, 4, 9, tzinfo=UTC)


def daily(caller, days, start=JANUARY, model=f"us.{LLAMA}", **tags):
    times = [start + timedelta(days=day) for day in days]
    return [record(f"{caller}-{at}", at=at, model=model, tags={"caller": caller} | tags) for at in times]


def summary(here, records, now):
    here.set_clock(now)
    here.write(f"logs/{now:%F}.jsonl", lines(records))
    return here.seismo("run", "logs", "--out", "data").stdout


def retirements(here):
    return [found for found in here.json("findings", "data")["findings"] if found["kind"] == "retirement"]


def test_the_summary_names_the_callers_from_ninety_days_before(here):
    start = datetime(2026, 12, 1, tzinfo=UTC)
    records = daily("mailer", range(3), start, prompt="digest") + daily("search", range(2), start)
    records += daily("tester", range(9), start, traffic="eval")
    assert "retires" not in summary(here, records, datetime(2026, 12, 29, 12, tzinfo=UTC))
    text = summary(here, [], datetime(2026, 12, 30, 12, tzinfo=UTC))
    assert f"5 calls went to {LLAMA}, which AWS retires on 2027-03-30: mailer (3), search (2)" in text
    assert "seismo try data digest --model ID" in text


def test_one_notice_for_each_user_lasts_until_it_has_moved(here):
    records = daily("mailer", range(0, 30, 7), prompt="digest") + daily("notes", [0], prompt="digest")
    records += daily("search", range(2)) + daily("search", range(2, 30), model="us.amazon.nova-pro-v1:0")
    summary(here, records, JANUARY + timedelta(days=30))
    found = {each["prompt"] or each["caller"]: each for each in retirements(here)}
    assert len(retirements(here)) == 2
    assert {name: pick(each, "mode", "ending") for name, each in found.items()} == {
        "digest": ("notify", None),
        "search": ("notify", "recovered"),
    }
    text = here.seismo("explain", "data", "--finding", found["digest"]["finding_id"]).stdout
    for words in (f"AWS retires on 2027-03-30: {LLAMA}", "mailer, notes", "seismo try data digest --model"):
        assert words in text


def test_an_accepted_notice_stays_closed_and_an_open_one_expires(here):
    march = datetime(2027, 3, 25, 9, tzinfo=UTC)
    summary(here, daily("mailer", [0], march) + daily("search", [0], march), march + timedelta(hours=2))
    (mailer,) = [each["finding_id"] for each in retirements(here) if each["caller"] == "mailer"]
    here.seismo("findings", "accept", "data", mailer, "--reason", "it ends before then")
    summary(here, daily("mailer", range(1, 8), march) + daily("search", range(1, 8), march), march + timedelta(days=8))
    assert sorted(pick(each, "caller", "ending") for each in retirements(here)) == [
        ("mailer", "accepted"),
        ("search", "expired"),
    ]


def test_a_date_is_imported_and_kept(here):
    entry = {"litellm_provider": "bedrock", "input_cost_per_token": 1e-6, "output_cost_per_token": 1e-6}
    for dated in ({"deprecation_date": "2027-02-01"}, {}):
        here.write("list.json", json.dumps({"acme.v1": entry | dated}))
        here.seismo("prices", "import", "list.json")
        assert here.json("prices", "show", "acme.v1")["end_of_life"] == "2027-02-01"
    here.write("list.json", json.dumps({"acme.v1": entry | {"deprecation_date": "03/04/2027"}}))
    imported = here.seismo("prices", "import", "list.json")
    assert "deprecation_date of acme.v1 is not written as YYYY-MM-DD" in imported.stdout + imported.stderr
    assert "2027-03-30" in here.seismo("prices", "show", LLAMA).stdout
