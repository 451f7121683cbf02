"""Prices, overrides, the import of LiteLLM's list, and repricing."""

import json
from datetime import UTC, datetime
from decimal import Decimal

from support.records import ACCOUNT, SONNET, converse, failed, record
from support.workspace import pick

ARN = f"arn:aws:bedrock:us-east-1:{ACCOUNT}:"
NOVA, CANVAS = "amazon.nova-pro-v1:0", "amazon.nova-canvas-v1:0"
MILLION = (1_000_000, 0)


def check(here, *expectations):
    """Each expectation is a record, its cost and optionally its status."""
    rows = here.load([call for call, *_ in expectations])
    for call, cost, *status in expectations:
        expected = (cost and Decimal(cost), *(status or ["priced" if cost else "unpriced"]))
        assert pick(rows[call["requestId"]], "cost_usd", "cost_status") == expected, call["requestId"]
    assert all(row["cost_note"] for row in rows.values() if row["cost_status"] != "priced")
    return rows


def on(day):
    return datetime.fromisoformat(day).replace(tzinfo=UTC)


def test_the_calling_region_sets_the_price(here):
    def call(name, model, region, **options):
        return record(name, model=model, region=region, tokens=MILLION, **options)

    check(
        here,
        (call("virginia", f"us.{NOVA}", "us-east-1", inferenceRegion="us-west-1"), "0.8"),
        (call("stockholm", f"eu.{NOVA}", "eu-north-1", inferenceRegion="eu-south-1"), "0.87"),
        (call("milan", f"eu.{NOVA}", "eu-south-1"), "1.28"),
        (call("london", "qwen.qwen3-32b-v1:0", "eu-west-2"), "0.23"),
        (call("unlisted", "qwen.qwen3-32b-v1:0", "af-south-1"), "0.15", "assumed"),
        (call("tokyo", "amazon.titan-embed-text-v2:0", "ap-northeast-1"), "0.029"),
        (call("california", "amazon.titan-embed-text-v2:0", "us-west-1"), "0.024"),
        (call("one known rate", "meta.llama3-3-70b-instruct-v1:0", "eu-west-1"), "0.72", "assumed"),
        (call("same geography", f"apac.{NOVA}", "ap-south-2"), "0.84", "assumed"),
        (call("no region", NOVA, None), "0.8", "assumed"),
        (call("flat", SONNET, "af-south-1"), "3"),
        (call("not listed yet", "global.anthropic.claude-opus-5-5", "af-south-1"), "4", "assumed"),
        (call("bare", "anthropic.claude-opus-4-7", "eu-west-1"), "5.5"),
        (call("govcloud", "us-gov.anthropic.claude-opus-5", "us-gov-west-1"), "6"),
        (call("no govcloud rate", "anthropic.claude-opus-4-7", "us-gov-west-1"), None),
    )


def test_a_cost_is_assumed_only_if_it_takes_a_rate_that_no_list_gives_for_the_region(here):
    here.write(
        "bedrock-prices.csv",
        "# seismo price table; format 1; as of 2026-11-01\n"
        "model,routing,regions,tier,from,input,output,cache_read,cache_write,cache_write_1h,long_above,"
        "long_input,long_output,long_cache_read,long_cache_write,long_cache_write_1h,units\n"
        "acme.a,regional,*,standard,,1,5,0.1,1.25,2,200000,2,7.5,0.2,2.5,4,\n"
        "acme.a,regional,*,flex,,0.5,2.5,,,,,,,,,,\n"
        "acme.a,regional,eu-west-2,standard,,2,10,,2.5,,,,,,,,\n",
    )
    here.settings("prices: {overrides: [{model: acme.a, region: sa-east-1, input: 3}]}")

    def call(name, region, tokens, **body):
        return record(name, converse(**body), model="acme.a", region=region, tokens=tokens)

    def written(ttl):
        return {"usage": {"cacheDetails": [{"ttl": ttl, "inputTokens": 1000}]}}

    flex = {"serviceTier": {"type": "flex"}}
    trace = {"guardrail": {"inputAssessment": {"g": {"invocationMetrics": {"usage": {"topicPolicyUnits": 2}}}}}}
    rows = check(
        here,
        (call("plain", "eu-west-2", (1000, 100)), "0.003"),
        (call("listed write", "eu-west-2", (0, 0, 0, 1000), **written("5m")), "0.0025"),
        (call("read", "eu-west-2", (0, 0, 1000)), "0.0002", "assumed"),
        (call("hourly write", "eu-west-2", (0, 0, 0, 1000), **written("1h")), "0.004", "assumed"),
        (call("long", "eu-west-2", MILLION), "4", "assumed"),
        (call("long and listed", "us-east-1", MILLION), "2"),
        (call("tier", "us-east-1", (1000, 0), **flex), "0.0005"),
        (call("tier's read", "us-east-1", (0, 0, 1000), **flex), "0.00005", "assumed"),
        (call("overridden", "sa-east-1", (1000, 0)), "0.003"),
        (call("partly overridden", "sa-east-1", (1000, 100)), "0.0035", "assumed"),
        (call("guardrail", "eu-west-2", (1000, 0), trace=trace), "0.0023", "assumed"),
    )
    assert "eu-west-2" in rows["read"]["cost_note"]
    assert "from elsewhere" in here.seismo("prices", "show", "acme.a", "--region", "eu-west-2").stdout
    assert "from elsewhere" not in here.seismo("prices", "show", "acme.a").stdout


def test_the_shipped_table_marks_cache_rates_that_it_works_out(here):
    def read(name, model, region, **body):
        return record(name, converse(**body), model=model, region=region, tokens=(0, 0, 10**6))

    check(
        here,
        (read("listed", NOVA, "us-east-1"), "0.2"),
        (read("optimised", NOVA, "us-east-1", performanceConfig={"latency": "optimized"}), "0.25", "assumed"),
        (read("own input rate", "global.amazon.nova-2-lite-v1:0", "ap-southeast-2"), "0.08", "assumed"),
        (read("of the geography", "eu.anthropic.claude-sonnet-4-6", "eu-west-1"), "0.33"),
    )


def test_the_tier_that_was_served(here):
    def call(name, model=NOVA, request=None, **body):
        return record(name, converse(**body), model=model, tokens=MILLION, request=request)

    priority = {"serviceTier": {"type": "priority"}}
    stream = [
        {"type": f"response.{kind}", "response": {"service_tier": tier}}
        for kind, tier in (("created", "auto"), ("completed", "flex"))
    ]
    check(
        here,
        (call("priority", **priority), "1.4"),
        (call("downgraded", request=priority, serviceTier={"type": "default"}), "0.8"),
        (call("only asked", request=priority), "1.4"),
        (call("asked in vain", SONNET, request=priority), "3"),
        (record("own metadata", {"output": [], "metadata": {"service_tier": "gold"}}), "0.0075"),
        (call("optimised", performanceConfig={"latency": "optimized"}), "1"),
        (call("reserved", serviceTier={"type": "reserved"}), None),
        (call("not offered", SONNET, **priority), None),
        (record("flex", stream, model="openai.gpt-oss-120b-1:0", tokens=MILLION), "0.075"),
    )


def test_bands_lifetimes_and_dates(here):
    haiku, luna = "global.anthropic.claude-haiku-5-5", "us.openai.gpt-5.6-luna"
    details = {"cacheDetails": [{"ttl": "1h", "inputTokens": 100_000}, {"ttl": "5m", "inputTokens": 1000}]}
    hourly, plain = {"cachePoint": {"type": "default", "ttl": "1h"}}, {"cachePoint": {"type": "default"}}
    writes = (0, 0, 0, 1000)
    check(
        here,
        (record("at the edge", model=haiku, tokens=(50_000, 0, 50_000)), "0.0055"),
        (record("over it", model=haiku, tokens=(50_000, 0, 50_001)), "0.02750005"),
        (record("long hourly", converse(usage=details), model=haiku, tokens=(0, 0, 0, 101_000)), "0.100625"),
        (record("asked 1h", request={"system": [hourly]}, tokens=writes), "0.006"),
        (record("asked 5m", request={"system": [plain]}, tokens=writes), "0.00375"),
        (record("asked both", request={"system": [hourly, plain]}, tokens=writes), "0.00375", "assumed"),
        (record("free writes", model=NOVA, tokens=writes), "0"),
        (record("one lifetime", model=NOVA, request={"system": [hourly]}, tokens=writes), "0"),
        (record("no cache rate", model="deepseek.v3.2", tokens=(1, 1, 1000)), None),
        (record("long ago", model=luna, tokens=(1000, 0), at=on("2024-01-01")), "0.0011"),
        (record("before", model=luna, tokens=(1000, 0), at=on("2026-07-29T23:59:59")), "0.0011"),
        (record("after", model=luna, tokens=(1000, 0), at=on("2026-07-30")), "0.00022"),
    )


def test_opaque_ids(here):
    here.settings(f'models: {{"{ARN}prompt/P1": {SONNET}, "{ARN}provisioned-model/x": {NOVA}}}')
    routed = converse(trace={"promptRouter": {"invokedModelId": f"{ARN}inference-profile/us.{NOVA}"}})
    profile = f"{ARN}application-inference-profile/x"
    rows = check(
        here,
        (record("router", routed, model=f"{ARN}default-prompt-router/amazon.nova:1", tokens=MILLION), "0.8"),
        (record("silent router", model=f"{ARN}prompt-router/x"), None),
        (record("prompt", model=f"{ARN}prompt/P1:4"), "0.0075"),
        (record("provisioned", model=f"{ARN}provisioned-model/x"), None),
        (record("named", {"model": "claude-3-7-sonnet-20250219"}, model=profile, tokens=MILLION), "3", "assumed"),
        (record("a relative", {"model": "claude-sonnet-4"}, model=profile), None),
        (failed("refused", model=profile), "0"),
    )
    assert pick(rows["router"], "model", "routing") == (NOVA, "geo")
    assert pick(rows["prompt"], "prompt", "prompt_version") == ("P1", "4")


def test_what_is_not_billed_by_the_token(here):
    def image(name, body, **config):
        return record(
            name, body, model=CANVAS, tokens=(), request={"imageGenerationConfig": config} if config else None
        )

    rerank = {"query": "q", "documents": ["d"] * 101}
    check(
        here,
        (record("embedding", {"embedding": [0.1]}, model="amazon.titan-embed-text-v2:0", tokens=(500,)), "0.00001"),
        (image("two came", {"images": ["a", "b"]}, numberOfImages=3, width=1024, height=1024), "0.08"),
        (image("body lost", None, numberOfImages=3, width=2048, height=1024, quality="premium"), "0.24"),
        (image("no bodies", None), "0.04", "assumed"),
        (record("rerank", {"results": []}, model="cohere.rerank-v3-5:0", tokens=(), request=rerank), "0.004"),
    )


def test_a_refusal_before_any_output_is_free_where_the_models_documents_say_so(here):
    def call(name, body, output=0, model="global.anthropic.claude-fable-5", **options):
        return record(name, body, model=model, tokens=(20_000, output), **options)

    def ending(category):
        return {"stop_reason": "refusal", "stop_details": {"category": category}}

    def refusal(category="cyber", *content):
        return {"type": "message", "content": content} | ending(category)

    def stream(category):
        return [{"type": "message_start", "message": {}}, {"type": "message_delta", "delta": ending(category)}]

    check(
        here,
        (call("whole", refusal()), "0"),
        (call("stream", stream(None), 1, "us.anthropic.claude-opus-5-5"), "0"),
        (call("converse", converse("", "content_filtered")), "0"),
        (call("part way", refusal("cyber", {"type": "text", "text": "The"}), 2), "0.2001"),
        (call("while reasoning", refusal(), 400), "0.22"),
        (call("older model", refusal(), model=SONNET), "0.06"),
        (call("disputed", stream("bio")), "0.2", "assumed"),
        (call("before the dispute", refusal("bio"), at=on("2026-09-01")), "0"),
    )


def test_guardrails(here):
    def assessment(action, **units):
        return {"policy": {"filters": [{"action": action}]}, "invocationMetrics": {"usage": units}}

    blocked = assessment("BLOCKED", contentPolicyUnits=2, topicPolicyUnits=2, wordPolicyUnits=9)
    masked = assessment("ANONYMIZED", sensitiveInformationPolicyUnits=1)
    invoke = {
        "amazon-bedrock-guardrailAction": "INTERVENED",
        "amazon-bedrock-trace": {"guardrail": {"input": {"g": blocked}}},
    }
    trace = {"guardrail": {"inputAssessment": {"g": masked}, "outputAssessments": {"g": [masked]}}}
    rows = check(
        here,
        (record("blocked", invoke, tokens=()), "0.0006"),
        (record("masked", converse(stop="guardrail_intervened", trace=trace)), "0.0077"),
        (record("untraced", request={"guardrailConfig": {"guardrailIdentifier": "g"}}), "0.0075", "assumed"),
    )
    assert pick(rows["blocked"], "outcome", "guardrail_cost_usd") == ("blocked", Decimal("0.0006"))
    assert pick(rows["masked"], "outcome", "billing_units") == ("ok", {"sensitiveInformationPolicyUnits": 2})
    assert rows["untraced"]["guardrail_cost_usd"] is None
    assert "trace" in rows["untraced"]["cost_note"]

    here.settings("prices: {overrides: [{model: guardrails, units: {guardrail_untraced: 0.0003}}]}")
    assert "warning" not in here.seismo("reprice", "data").stderr
    repriced = pick(here.rows()["untraced"], "cost_usd", "guardrail_cost_usd", "cost_status")
    assert repriced == (Decimal("0.0078"), Decimal("0.0003"), "priced")


TERMS = """
prices:
  discount: [{model: "anthropic.*", off: 10%, from: 2026-11-01}]
  overrides:
    - {model: global.anthropic.claude-sonnet-4-6, input: 2}
    - {model: eu.anthropic.claude-sonnet-4-6, tier: default, input: 0, output: 1}
    - {model: acme.new-v1, input: 1, output: 10}
"""


def test_overrides_and_discounts(here):
    here.settings(TERMS)
    rows = check(
        here,
        (record("both"), "0.00495"),
        (record("too early", at=on("2026-10-31")), "0.0055"),
        (record("other routing", model="us.anthropic.claude-sonnet-4-6"), "0.007425"),
        (record("own geography", model="eu.anthropic.claude-sonnet-4-6", region="eu-west-1"), "0.00009"),
        (record("own model", model="acme.new-v1"), "0.003"),
    )
    assert rows["both"]["list_cost_usd"] == Decimal("0.0055")
    quote = here.json("prices", "show", SONNET, "--date", "2026-11-03")
    assert (*pick(quote["per_million_tokens"], "input", "output"), quote["discount"]) == (2, 15, 0.1)


def test_prices_show(here):
    shown = here.seismo("prices", "show", "EU.Amazon.Nova-Pro-v1:0", "--region", "eu-south-1").stdout
    assert "$1.28" in shown and "priority" in shown
    assert "anthropic.claude-sonnet-4-6" in here.seismo("prices", "show", "sonnet-4-6", status=2).stderr


def test_import_corrects_the_list_and_keeps_history(here):
    def entry(rate, **more):
        return {"litellm_provider": "bedrock_converse", "input_cost_per_token": rate, "output_cost_per_token": 0} | more

    listed = {
        "anthropic.claude-next": entry(1e-6),
        "us.anthropic.claude-next": entry(1.1e-6, cache_read_input_token_cost=1.1e-7),
        "bedrock/eu-west-2/anthropic.claude-next": entry(2e-6),
        "deepseek.v3.2": entry(5e-7),
        "bedrock/us-east-1/deepseek.v3.2": entry(5e-7),
        "acme.broken": entry("free"),
        "acme.elsewhere": entry(1e-6, litellm_provider="openai"),
    }
    here.write("list.json", "\ufeff" + json.dumps(listed))
    report = here.json("prices", "import", "list.json", "--date", "2026-11-02", status=3)
    assert pick(report, "models_added", "models_changed", "entries_rejected") == (
        ["anthropic.claude-next"],
        ["deepseek.v3.2"],
        ["acme.broken"],
    )
    assert here.json("prices", "import", "list.json", status=3)["models_changed"] == []
    check(
        here,
        (record("bare", model="anthropic.claude-next", tokens=MILLION, at=on("2025-01-01")), "1.1"),
        (record("global", model="global.anthropic.claude-next", tokens=MILLION), "1"),
        (
            record("filled", model="eu.anthropic.claude-next", region="eu-west-2", tokens=(0, 0, 10**6)),
            "0.2",
            "assumed",
        ),
        (record("old", model="deepseek.v3.2", tokens=MILLION, at=on("2026-11-01")), "0.62"),
        (record("new", model="deepseek.v3.2", tokens=MILLION), "0.5"),
        (record("same rate", model="deepseek.v3.2", region="us-west-2", tokens=MILLION), "0.5"),
        (record("own rate", model="deepseek.v3.2", region="eu-west-2", tokens=MILLION), "0.961"),
        (record("kept"), "0.0075"),
    )


def test_reprice_gives_what_a_fresh_run_would_without_the_logs(here):
    profile = f"{ARN}application-inference-profile/x"
    trace = {"guardrail": {"inputAssessment": {"g": {"invocationMetrics": {"usage": {"topicPolicyUnits": 1}}}}}}
    before = here.load(
        [
            record("a", converse(trace=trace), tags={"user_id": "7", "team": "t"}, tokens=(1, 2, 3, 4)),
            record("b", model=profile, role="mail"),
            record("c", {"images": ["x"]}, model=CANVAS, tokens=(), at=on("2026-11-04")),
        ]
    )
    rules = 'metadata_drop: [UserId]\ncallers: [{arn: "*/mail/*", caller: mailer}]\n'
    here.settings(f'{TERMS}{rules}models: {{"{profile}": {NOVA}}}')
    here.write("fresh/state/hash-key.json", (here.root / "data/state/hash-key.json").read_bytes())
    here.seismo("run", "logs", "--out", "fresh")
    (here.root / "logs/log.jsonl").unlink()
    names = sorted(here.root.glob("data/invocations/*/*"))

    assert here.json("reprice", "data", "--dry-run")["rows_changed"] == 3
    assert here.rows() == before
    assert pick(here.json("reprice", "data"), "rows_changed", "unpriced") == (3, 0)
    fresh = here.rows("fresh")
    assert here.rows() == {name: row | {"committed_at": before[name]["committed_at"]} for name, row in fresh.items()}
    assert (fresh["a"]["request_metadata"], fresh["b"]["caller"]) == ({"team": "t"}, "mailer")
    assert sorted(here.root.glob("data/invocations/*/*")) == names
    here.assert_hourly_agrees()
    assert here.json("reprice", "data")["files_changed"] == 0


def test_reprice_never_leaves_a_verdict_under_another_contract(here):
    here.settings('callers: [{arn: "*", prompt: digest}]')
    here.sidecar("checks: {json: true}")
    here.sidecar("checks: {complete: true}", "letter")
    assert here.one(record("a"))["verdict"] == "fail"
    here.settings('callers: [{arn: "*", prompt: letter}]')
    assert "--drop-verdicts" in here.seismo("reprice", "data", status=2).stderr
    assert here.json("reprice", "data", "--drop-verdicts")["verdicts_dropped"] == 1
    assert pick(here.rows()["a"], "prompt", "verdict", "failed_checks") == ("letter", "skipped", None)


def test_a_price_table_saved_by_a_spreadsheet(here):
    here.write("list.json", json.dumps({"acme.v1": {"litellm_provider": "bedrock", "input_cost_per_token": 1e-6}}))
    here.seismo("prices", "import", "list.json")
    table = (here.root / "bedrock-prices.csv").read_text()
    here.write("bedrock-prices.csv", "\ufeff" + table.replace(",", ";").replace("\n", "\r\n\r\n"))
    assert here.json("prices", "show", "acme.v1")["per_million_tokens"]["input"] == 1
    here.write("bedrock-prices.csv", table.replace("acme.v1,regional,*,standard", "acme.v1,regional,*,standard."))
    assert "bedrock-prices.csv:5: error: `standard.`" in here.seismo("lint", status=2).stderr
