"""Today's stack, deployed over what the first release left behind."""

import gzip
import json
from base64 import b64encode
from datetime import UTC, datetime
from decimal import Decimal
from functools import reduce
from pathlib import Path

import pytest
from cfnlint.schema import PROVIDER_SCHEMA_MANAGER
from samtranslator.yaml_helper import yaml_parse
from support.emulator import INFRA
from support.records import lines, record, traffic
from support.stack import ScriptedStack
from support.workspace import REPOSITORY, Workspace

KEPT = REPOSITORY / "tests/formats/1"
INCIDENT = "e1c1662de5ce18c7b3adbfdf68431d1b"
# Replacing one of these loses what it holds, or what users have attached to it.
STATEFUL = ("S3::Bucket", "SQS::Queue", "SNS::Topic", "DynamoDB::Table", "Glue::Database", "Glue::Table")
STATEFUL += ("Logs::LogGroup", "SSM::Parameter", "Events::EventBus", "IAM::Role", "IAM::ManagedPolicy")


def identities(template):
    """The type of each stateful resource, and those of its properties that CloudFormation cannot change in place."""
    found = {}
    for name, resource in template["Resources"].items():
        if resource["Type"].removeprefix("AWS::") in STATEFUL:
            schema = PROVIDER_SCHEMA_MANAGER.get_resource_schema("us-east-1", resource["Type"]).schema
            found[name] = {"Type": resource["Type"]}
            for path in schema.get("createOnlyProperties", []) + schema.get("conditionalCreateOnlyProperties", []):
                keys = path.split("/")[2:]
                if value := reduce(lambda within, key: within.get(key, {}), keys, resource.get("Properties", {})):
                    found[name]["/".join(keys)] = value
    return found


def test_no_stateful_resource_is_replaced_and_no_parameter_or_output_is_lost():
    """released.json is what the first release's templates had. It is never regenerated."""
    for name, released in json.loads(Path(__file__).with_name("released.json").read_text()).items():
        template = yaml_parse((INFRA / name).read_text())
        today = identities(template)
        assert {resource: today.get(resource) for resource in released["resources"]} == released["resources"]
        assert template["Outputs"].keys() >= set(released["outputs"])
        assert template["Parameters"].keys() >= set(released["parameters"])
        added = template["Parameters"].keys() - released["parameters"]
        assert all("Default" in template["Parameters"][parameter] for parameter in added)


@pytest.fixture
def upgraded(empty, here):
    """An incident's key holds its stack's name, which is the first that a new emulator gives."""
    stack = ScriptedStack(empty, here)
    s3, bucket = empty.client("s3"), stack.ids["DataBucket"]
    for key in stack.keys(""):
        s3.delete_object(Bucket=bucket, Key=key)
    for path in filter(Path.is_file, (KEPT / "data").rglob("*")):
        s3.put_object(Bucket=bucket, Key=path.relative_to(KEPT / "data").as_posix(), Body=path.read_bytes())
    (stack.here.root / "prompts").rename(stack.here.root / "elsewhere")
    stack.now = datetime(2026, 12, 25, 8, 5, tzinfo=UTC)
    yield stack
    stack.close()
    assert (stack.name, stack.gateway.refused) == ("stack0", [])


@pytest.mark.parametrize("was_sent", [False, True], ids=["page unsent", "page sent"])
def test_an_open_incident_pages_once_and_recovers_under_its_key(upgraded, was_sent):
    stack, s3 = upgraded, upgraded.aws.client("s3")
    if was_sent:
        state = json.loads((KEPT / "data/state/alarms.json").read_text())
        state["content"]["outbox"] = []
        s3.put_object(Bucket=stack.ids["DataBucket"], Key="state/alarms.json", Body=json.dumps(state))
    columns = "request_id, started_at, caller, team, verdict, cost_usd"
    files = f"['{KEPT}/data/invocations/*/*.parquet', '{KEPT}/data/staging/*.parquet']"
    before = Workspace(KEPT).sql(f"select {columns} from read_parquet({files}, hive_partitioning = false)")

    def told():
        attributes = [letter["MessageAttributes"] for letter in stack.mail("platform")]
        return [(each["kind"]["Value"], each["incident"]["Value"]) for each in attributes]

    def play(periods):
        for kind in periods:
            assert stack.deliver(stack.put_log(traffic(kind, stack.now))) == []
            stack.tick()
        return told()

    # In flight during the deploy: a log whose rows were staged already, and a record in the wait queue.
    waiting = {"seismo_waiting": 1, "source": "logs:bedrock", "until": "2026-12-25T08:09:00Z"}
    waiting["records"] = b64encode(gzip.compress(lines([record("waiting", at=stack.now)]).encode())).decode()
    assert stack.deliver(stack.put_log(traffic("B", stack.now)), waiting) == []
    stack.tick()
    assert told() == ([] if was_sent else [("page", INCIDENT)])
    assert play("BBB") == []
    assert stack.points("OpenIncidents") == [1] * 4
    assert play("G" * 8) == [("recovery", INCIDENT)]
    assert stack.points("Heartbeat") == [1] * 12

    after = stack.download().sql(f"select {columns} from invocations")
    assert len(before) == 104 and [row for row in before if row not in after] == []
    added = 1 + 11 * 20
    assert len(stack.here.rows()) == len(before) + added and stack.keys("staging/") == []
    # The kept project has a discount of a tenth.
    assert sum(row["cost_usd"] for row in after if row not in before) == added * Decimal("0.00675")
    stack.tick(12)
    stack.download().assert_hourly_agrees()
    checks = {check["check"]: check for check in stack.here.json("doctor", status=1)["checks"]}
    assert (checks["project"]["status"], "other is muted" in checks["mute"]["found"]) == ("ok", True)
