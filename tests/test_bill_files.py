"""Billing exports in every format and layout give one result, and bad ones are named."""

import json
import re
from dataclasses import replace
from datetime import timedelta

import pytest
from support.bills import Line, as_csv, as_gzip, as_parquet, cur2, focus, legacy, native, other_service, sonnet
from support.records import START, record

LINES = [
    sonnet("InputTokenCount_Global", 3000, "3"),
    sonnet("OutputTokenCount_Global", 100, "15"),
    native("USE1-NovaMicro-input-tokens", 10, "0.035"),
    Line("", "1", "2.5", kind="Tax"),
    other_service(),
]
BILLED = 2.51050035
EXPECTED = (BILLED, 0, [("tax", 2.5), ("unlogged-calls", 0.003), ("unlogged-calls", 0.00000035)])
MONTH = "BILLING_PERIOD=2026-11"


@pytest.fixture
def here(here):
    here.load([record("a")])
    return here


def result(here, place="bill", status=0):
    found = here.json("reconcile", "data", "--bill", place, status=status)
    return found["billed_usd"], found["unexplained_usd"], [(each["cause"], each["usd"]) for each in found["causes"]]


def chunk(lines, columns=cur2):
    return as_gzip([columns(line) for line in lines])


def early(lines):
    return [replace(line, invoice="") for line in lines]


@pytest.mark.parametrize("columns", [cur2, legacy, focus])
@pytest.mark.parametrize("encode", [as_csv, as_gzip, as_parquet])
def test_every_format(here, columns, encode):
    here.write("bill", encode([columns(line) for line in LINES]))
    assert result(here) == EXPECTED


def test_as_a_spreadsheet_saves_it(here):
    text = as_csv([legacy(replace(line, region="")) for line in LINES], ";")
    text = re.sub(r"(\d)\.(\d)(?=[\dE-]*;)", r"\1,\2", re.sub(r"T(\d\d:\d\d):00.000Z", r" \1", text))
    header, rest = text.split("\n", 1)
    here.write("bill", f"\ufeffCosts, November\n\n{header.upper()}\n{rest};;;\n\n".replace("\n", "\r\n"))
    assert result(here) == EXPECTED


@pytest.mark.parametrize("place", ["bill", f"bill/cur/metadata/{MONTH}/cur-Manifest.json"])
def test_the_manifest_says_which_delivery_counts(here, place):
    old, current, unfinished = (f"cur/data/{MONTH}/2026-12-0{day}T03_00_00.000Z-{day}a" for day in (1, 2, 3))
    here.write(f"bill/{old}/cur-00001.csv.gz", chunk(early(LINES[:1])))
    here.write(f"bill/{current}/cur-00001.csv.gz", chunk(LINES[:2]))
    here.write(f"bill/{current}/cur-00002.csv.gz", chunk(LINES[2:]))
    here.write(f"bill/{unfinished}/cur-00001.csv.gz", chunk(LINES[:1]))
    files = [f"s3://costs/exports/{current}/cur-0000{number}.csv.gz" for number in (1, 2)]
    here.write(f"bill/cur/metadata/{MONTH}/cur-Manifest.json", json.dumps({"dataFiles": files}))
    here.write("bill/aws-programmatic-access-test-object", "test")
    assert result(here, place) == EXPECTED

    (here.root / f"bill/{current}/cur-00002.csv.gz").unlink()
    assert "cur-00002.csv.gz, which is missing" in here.seismo("reconcile", "data", "--bill", place, status=2).stderr


def test_a_legacy_manifest_leaves_out_surplus_chunks_and_other_assemblies(here):
    month = "cur/20261101-20261201"
    for assembly, lines in (("f0e1", LINES[:1]), ("0a1b", LINES)):
        manifest = json.dumps({"reportKeys": [f"prefix/{month}/{assembly}/cur-1.csv.gz"]})
        here.write(f"bill/{month}/{assembly}/cur-1.csv.gz", chunk(lines, legacy))
        here.write(f"bill/{month}/{assembly}/cur-Manifest.json", manifest)
    here.write(f"bill/{month}/cur-Manifest.json", manifest)
    here.write(f"bill/{month}/0a1b/cur-2.csv.gz", chunk(LINES, legacy))
    assert result(here) == EXPECTED


@pytest.mark.parametrize(
    "files",
    [
        {f"{MONTH}/20261201T030000Z/cur-00001": LINES[:2], f"{MONTH}/20261202T030000Z/cur-00001": LINES},
        {"cur-2026-11-15": early(LINES[:2]), "cur-2026-11-30": LINES},
        {"z/cur-00001": early(LINES[:2]), "a/cur-00001": early([*LINES, other_service(at=START + timedelta(9))])},
        {"cur-00001": LINES, "cur-00001 (1)": LINES},
        {"marketplace": LINES[:2], "native": LINES[2:]},
        {
            "cur-1": [sonnet("InputTokenCount_Global", 1000, "3")],
            "cur-2": [sonnet("InputTokenCount_Global", 2000, "3"), *LINES[1:]],
        },
    ],
)
def test_without_a_manifest_each_line_still_counts_once(here, files):
    for name, lines in files.items():
        here.write(f"bill/{name}.csv.gz", chunk(lines))
    here.write("bill/emptied-00009.csv.gz", "")
    assert result(here) == EXPECTED


def test_two_versions_that_cannot_be_ordered_are_refused(here):
    here.write("bill/one.csv.gz", chunk(LINES))
    here.write("bill/two.csv.gz", chunk(LINES[:2]))
    message = here.seismo("reconcile", "data", "--bill", "bill", status=2).stderr
    assert "one.csv.gz and" in message and "two.csv.gz both hold November 2026" in message


def test_a_month_with_no_usage_is_counted_once_from_two_copies(here):
    for name in ("bill/a.csv", "bill/b.csv"):
        here.write(name, as_csv([cur2(Line("", "1", "2.5", kind="Fee")), cur2(other_service())]))
    assert result(here)[0] == 2.5


def without(column):
    return [{name: value for name, value in cur2(line).items() if name != column} for line in LINES]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: "name,age\nAda,36\n", "it is not a billing export"),
        (lambda: as_parquet([{"name": "Ada"}]), "it is not a billing export"),
        (lambda: as_csv(without("line_item_unblended_cost")), "it lacks the column line_item_unblended_cost"),
        (lambda: as_parquet(without("product")), "it lacks the column product"),
        (lambda: chunk(LINES)[:-20], "it is damaged or cut short"),
        (lambda: as_parquet(without(""))[:-20], "it is damaged or cut short"),
        # The first column's offset becomes -4, at which the Parquet library panics.
        (lambda: as_parquet(without("")).replace(b"&\x08", b"&\x07"), "it is damaged or cut short"),
        (lambda: b"PK\x03\x04", "it is a ZIP archive"),
    ],
)
def test_a_bad_file_is_named_and_its_neighbours_are_kept(here, content, cause):
    here.write("bill/bad", content())
    said = here.seismo("reconcile", "data", "--bill", "bill/bad", status=2).stderr
    assert f"bill/bad: {cause}" in said and "panic" not in said
    here.write("bill/good", chunk(LINES))
    assert result(here, status=3) == EXPECTED


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("line_item_unblended_cost", "n/a"),
        ("line_item_usage_start_date", "11/3/2026 10:00"),
        ("line_item_usage_account_id", "1.11122E+11"),
    ],
)
def test_a_bad_line_is_named_and_its_neighbours_are_kept(here, column, value):
    here.write("bill", as_csv([cur2(LINES[0]) | {column: value}, *map(cur2, LINES)]))
    assert f"bill:2: {column} is `{value}`" in here.seismo("reconcile", "data", "--bill", "bill", status=3).stderr
    assert result(here, status=3) == EXPECTED


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("place", [3, 5])
def test_a_bad_line_has_the_number_that_an_editor_shows(here, end, place):
    good = as_csv([cur2(line) for line in LINES[:4]]).splitlines()
    good[place - 1] = good[place - 1].replace("2026-11-03T10", "soon")
    here.write("bill.csv", end.join(good))
    assert f"bill.csv:{place}:" in here.seismo("reconcile", "data", "--bill", "bill.csv", status=3).stderr
