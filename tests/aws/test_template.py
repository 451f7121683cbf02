"""The templates against the code that they deploy."""

import json
import subprocess

from samtranslator.yaml_helper import yaml_parse
from support.emulator import ACCOUNT, INFRA
from support.gateway import Reply, as_list
from support.records import record, traffic
from support.stack import FOLDER

# Lambda itself makes these calls with the role. S3 does so for kms:Decrypt.
MADE_BY_AWS = {
    "logs:CreateLogStream",
    "logs:PutLogEvents",
    "sqs:ReceiveMessage",
    "sqs:DeleteMessage",
    "sqs:GetQueueAttributes",
}


def test_cfn_lint_is_clean():
    result = subprocess.run(["cfn-lint", *INFRA.glob("*.yaml")], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")


def exercise(stack):
    """Takes both functions down every path that calls AWS."""
    arn = f"arn:aws:bedrock:us-east-1:{ACCOUNT}:"
    variants = {"variants": [{"name": "v", "modelId": f"{arn}application-inference-profile/x"}]}
    models = {"models": [{"modelArn": "arn:aws:bedrock:us-east-1::foundation-model/amazon.nova-pro-v1:0"}]}
    stack.gateway.script = lambda call: (
        Reply(200, json.dumps(variants | models).encode()) if "bedrock:" in call.action else None
    )
    waits = record("waits", None)
    waits["output"]["outputBodyS3Path"] = f"s3://{stack.ids['LogBucket']}/{FOLDER}/never"
    stack.here.settings('platform: {notify: [{webhook: "secret:seismo/none"}]}')
    stack.sync(topic=stack.owner_topic + "-deleted")
    stack.tick(0)
    stack.deliver(stack.put_log([*traffic("BB", stack.now), waits, {"torn": 1}, record("p", model=f"{arn}prompt/P:1")]))
    stack.fail_a_message("IngestQueue")
    stack.tick(2)
    stack.deliver(stack.put_log([record("later", at=stack.now)]))
    stack.tick(24 * 12)


def test_each_role_allows_what_its_function_does_and_no_other_action(stack):
    exercise(stack)
    for role in ("Ingest", "Tick"):
        granted = {action for statement in stack.gateway.policies[role] for action in as_list(statement["Action"])}
        made = {call.action for call in stack.gateway.calls if call.access_key == role}
        # Listing is granted so that a missing key is a 404.
        assert granted - MADE_BY_AWS == made | {"s3:ListBucket"}
    unbounded = [
        s["Action"] for statements in stack.gateway.policies.values() for s in statements if s["Resource"] == "*"
    ]
    assert unbounded == ["cloudwatch:PutMetricData"] * 2


def test_tables_expire_and_what_the_pipeline_needs_never_does(stack):
    exercise(stack)
    stack.deliver(stack.put_log([record("staged", at=stack.now)]))
    # The emulator keeps no lifecycle rules.
    template = yaml_parse((INFRA / "template.yaml").read_text())
    rules = template["Resources"]["DataBucket"]["Properties"]["LifecycleConfiguration"]["Rules"]
    lives = {
        key.split("/")[0]: [rule["ExpirationInDays"] for rule in rules if key.startswith(rule["Prefix"])]
        for key in stack.keys("")
    }
    tables = dict.fromkeys(["invocations", "caller_hourly", "spend_rollup"], [{"Ref": "TableRetentionDays"}])
    assert lives == tables | {"rejected": [90], "findings": [], "project": [], "staging": [], "state": []}


def test_the_stacks_alarms_are_on_the_dashboard_and_name_metrics_that_are_published(stack):
    exercise(stack)
    cloudwatch, namespace = stack.aws.client("cloudwatch"), f"Seismo/{stack.name}"
    widgets = json.loads(cloudwatch.get_dashboard(DashboardName=f"{stack.name}-us-east-1")["DashboardBody"])["widgets"]
    alarms = cloudwatch.describe_alarms(AlarmNamePrefix=f"{stack.name}/")["MetricAlarms"]
    assert all(alarm["AlarmActions"] == [stack.ids["PlatformTopic"]] for alarm in alarms)
    assert sorted(widgets[2]["properties"]["alarms"]) == sorted(alarm["AlarmArn"] for alarm in alarms)
    named = {alarm["MetricName"] for alarm in alarms if alarm["Namespace"] == namespace}
    assert len(named) == 6 and [metric for metric in named if not stack.published(metric)] == []
