"""`seismo prices import` of AWS's Price List, in the layouts that AWS publishes."""

import json
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from support.records import SONNET, converse, record
from support.workspace import pick

MILLION = (1_000_000, 0)
NOVA = "amazon.nova-pro-v1:0"


def native(usage_type, usd, region="us-east-1", **more):
    return {"usagetype": usage_type, "regionCode": region, "servicename": "Amazon Bedrock"} | more, "1K tokens", usd


def marketplace(name, meter, usd):
    attributes = {"usagetype": f"USE1-MP:USE1_{meter}-Units", "regionCode": "us-east-1"}
    return attributes | {"servicename": f"{name} (Amazon Bedrock Edition)"}, "Units", usd


def described(sku, attributes, unit, usd):
    dimension = {"unit": unit, "beginRange": "0", "endRange": "Inf", "pricePerUnit": {"USD": usd}}
    return {"sku": sku, "attributes": attributes}, {f"{sku}.T": {"priceDimensions": {f"{sku}.T.D": dimension}}}


def offer_file(products):
    by_sku = {f"S{n}": described(f"S{n}", *product) for n, product in enumerate(products)}
    return {
        "formatVersion": "v1.0",
        "products": {sku: product for sku, (product, _) in by_sku.items()},
        "terms": {"OnDemand": {sku: terms for sku, (_, terms) in by_sku.items()}},
    }


def api_answer(products):
    pairs = (described(f"S{n}", *product) for n, product in enumerate(products))
    texts = [json.dumps({"product": product, "terms": {"OnDemand": terms}}) for product, terms in pairs]
    return {"FormatVersion": "aws_v1", "PriceList": texts}


def imported(here, products, layout=offer_file, status=0):
    here.write("index.json", json.dumps(layout(products)))
    return here.json("prices", "import", "index.json", "--date", "2026-11-02", status=status)


def costs(here, *records):
    return {name: (float(row["cost_usd"]), row["cost_status"]) for name, row in here.load(list(records)).items()}


@pytest.mark.parametrize("layout", [offer_file, api_answer])
def test_rates_are_taken_by_region_routing_tier_and_kind(here, layout):
    products = [
        native("AFS1-NovaPro-input-tokens", "0.0010000000", "af-south-1"),
        native("AFS1-NovaPro-output-tokens", "0.0040000000", "af-south-1"),
        native("AFS1-NovaPro-input-video-token-count", "0.0090000000", "af-south-1"),
        native("AFS1-NovaPro-input-tokens-custom-model", "0.0090000000", "af-south-1"),
        native("USE1-NovaPro-ProvisionedThroughput-NoCommit-ModelUnits", "60.5"),
        native("USE1-Qwen3-32B-input-tokens", "0.0002"),
        native("USE1-qwen.qwen3-32b-mantle-input-tokens-standard", "0.0003"),
        native("USE1-acme.falcon-9-mantle-input-tokens-standard", "0.007"),
        native("USE1-Kestrel-input-tokens", "0.007"),
        marketplace("Claude Sonnet 4.6", "InputTokenCount_Global", "2.0000000000"),
        marketplace("Claude Sonnet 4.6", "CacheWrite1hInputTokenCount_Global", "4.5000000000"),
        marketplace("Claude Sonnet 4.6", "InputTokenCount_Global_Batch", "1.2000000000"),
    ]
    report = imported(here, products, layout)
    assert report["models_added"] == ["acme.falcon-9"]
    assert report["models_changed"] == [NOVA, "anthropic.claude-sonnet-4-6", "qwen.qwen3-32b-v1:0"]
    assert report["left_out"] == ["the price table has no model id for Kestrel"]
    assert imported(here, products, layout)["models_changed"] == []

    old = datetime(2026, 10, 1, tzinfo=UTC)
    cape_town = {"model": NOVA, "region": "af-south-1", "tokens": MILLION}
    assert costs(
        here,
        record("a stand-in is corrected", at=old, **cape_town),
        record("its tiers follow", converse(serviceTier={"type": "flex"}), **cape_town),
        record("runtime, not mantle", model="qwen.qwen3-32b-v1:0", tokens=MILLION),
        record("new model", model="acme.falcon-9", tokens=MILLION),
        record("before the change", at=old, tokens=MILLION),
        record("after it", tokens=MILLION),
        record("another region", region="eu-west-1", tokens=MILLION),
        record("a rate that the list lacks", tokens=(0, 0, 10**6)),
    ) == {
        "a stand-in is corrected": (1, "priced"),
        "its tiers follow": (0.5, "assumed"),
        "runtime, not mantle": (0.2, "priced"),
        "new model": (7, "priced"),
        "before the change": (3, "priced"),
        "after it": (2, "priced"),
        "another region": (3, "priced"),
        "a rate that the list lacks": (0.2, "assumed"),
    }
    rates = here.json("prices", "show", SONNET, "--date", "2026-11-03")["per_million_tokens"]
    assert pick(rates, "output", "cache_read", "cache_write_1h") == (15, 0.2, 4.5)
    batch = here.json("prices", "show", SONNET, "--date", "2026-11-03", "--tier", "batch")
    assert batch["per_million_tokens"]["input"] == 1.2


def test_a_list_that_confirms_a_price_keeps_its_other_rates(here):
    assert imported(here, [marketplace("Claude Sonnet 4.6", "InputTokenCount_Global", "3")])["models_changed"] == []
    assert costs(here, record("read", tokens=(0, 0, 10**6))) == {"read": (0.3, "priced")}


def test_what_cannot_be_taken_is_named_and_the_rest_is_kept(here):
    products = [
        marketplace("Claude 3 Haiku", "InputTokenCount", "0.3"),
        marketplace("Claude 3 Haiku", "input_tokens_standard", "0.4"),
        marketplace("Cohere Command R+", "InputTokenCount", "4"),
        native("USE1-NovaLite-input-tokens", "free"),
    ]
    report = imported(here, products, status=3)
    assert pick(report, "models_changed", "entries_rejected") == (
        ["cohere.command-r-plus-v1:0"],
        ["USE1-NovaLite-input-tokens"],
    )
    assert "claude-3-haiku-20240307-v1:0 has two rates" in report["left_out"][0]

    here.write("index.json", json.dumps(offer_file([({"usagetype": "USE1-BoxUsage:m7g.large"}, "Hrs", "0.08")])))
    assert "no Bedrock prices" in here.seismo("prices", "import", "index.json", status=2).stderr


def test_a_table_of_the_projects_own_is_not_hidden_by_shipped_regions(here):
    here.write(
        "bedrock-prices.csv",
        "# seismo price table; format 1; as of 2026-11-01\n"
        "model,routing,regions,tier,from,input,output,cache_read,cache_write,cache_write_1h,long_above,"
        "long_input,long_output,long_cache_read,long_cache_write,long_cache_write_1h,units\n"
        "anthropic.claude-sonnet-4-6,global,*,standard,,2,10,,,,,,,,,,\n",
    )
    assert here.one(record("a", region="eu-west-1", tokens=MILLION))["cost_usd"] == Decimal(2)


def test_a_region_that_follows_a_new_main_rate_keeps_its_past(here):
    entry = {"litellm_provider": "bedrock", "input_cost_per_token": 2e-6, "output_cost_per_token": 1e-5}
    here.write("list.json", json.dumps({SONNET: entry}))
    here.seismo("prices", "import", "list.json", "--date", "2026-10-15")
    own = {"usagetype": "EU-MP:EU_InputTokenCount_Global-Units", "regionCode": "eu-west-1"}
    attributes, *rate = marketplace("Claude Sonnet 4.6", "InputTokenCount_Global", "2.5")
    imported(here, [(attributes | own, *rate)])

    def call(name, day, region="eu-west-1"):
        return record(name, region=region, tokens=MILLION, at=datetime.fromisoformat(day).replace(tzinfo=UTC))

    assert costs(
        here,
        call("before", "2026-10-01"),
        call("between", "2026-10-20"),
        call("after", "2026-11-02"),
        call("in the US", "2026-10-20", "us-east-1"),
    ) == {"before": (3, "priced"), "between": (2, "assumed"), "after": (2.5, "priced"), "in the US": (2, "priced")}


def test_a_list_with_some_rates_neither_loses_nor_confirms_the_others(here):
    def falcon(**rates):
        return [native(f"USE1-acme.falcon-9-{kind.replace('_', '-')}-tokens", usd) for kind, usd in rates.items()]

    imported(here, falcon(input="0.001", output="0.002", cache_read_input="0.0001"))
    imported(
        here,
        [
            *falcon(input="0.003"),
            native("EUW2-NovaPro-input-tokens", "0.001", "eu-west-2"),
            native("AFS1-NovaPro-input-tokens", "0.0008", "af-south-1"),
        ],
    )
    output = (0, 1_000_000)
    assert costs(
        here,
        record("kept", model=NOVA, region="eu-west-2", tokens=output),
        record("kept with no main price", model="acme.falcon-9", tokens=output),
        record("scaled from its past", model="acme.falcon-9", tokens=(0, 0, 1_000_000)),
        record("never listed", model=NOVA, region="af-south-1", tokens=output),
    ) == {
        "kept": (4.52, "priced"),
        "kept with no main price": (2, "priced"),
        "scaled from its past": (0.3, "assumed"),
        "never listed": (3.2, "assumed"),
    }
