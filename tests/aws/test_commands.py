"""Backfills, and `seismo doctor`."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

from support.gateway import Reply
from support.records import START, converse, record, traffic
from support.stack import FOLDER, step_start
from support.workspace import BUILD, OFFLINE, pick


def test_s3_keeps_the_contract_of_a_store(aws):
    command = [BUILD / "debug/examples/s3_contract", aws.url, f"s3://{aws.bucket()}/a prefix"]
    assert subprocess.run(command, env=OFFLINE, check=False).returncode == 0


def test_a_backfill_over_live_traffic(stack):
    bucket, days = stack.ids["LogBucket"], [traffic("G", START + timedelta(days=day)) for day in range(4)]
    days[1][0] = record("big", None, at=START + timedelta(days=1), tags={"prompt": "digest"})
    days[1][0]["output"]["outputBodyS3Path"] = f"s3://{bucket}/{FOLDER}/2026/11/04/10/data/big_output.json.gz"
    stack.put(f"{FOLDER}/2026/11/04/10/data/big_output.json.gz", json.dumps(converse("{}")))
    stack.put("AWSLogs/000000000000/CloudTrail/x.json.gz", "{}")
    messages = [stack.put_log(day) for day in days]
    stack.deliver(messages[2])
    stack.tick()
    (stack.here.root / "prompts").rename(stack.here.root / "elsewhere")

    span = ["--since", "2026-11-04", "--until", "2026-11-05T10:02"]
    tally = stack.here.json("run", f"s3://{bucket}/AWSLogs", "--out", stack.data, *span)
    assert tally == {"records": 40, "rows_added": 20, "duplicates": 8, "skipped": 12, "rejected": 0}
    assert not [
        call for call in stack.gateway.calls if "2026/11/03" in call.resource + call.arguments.get("prefix", "")
    ]
    assert pick(stack.here.json("report", stack.data)["total"], "calls", "passed") == (40, 40)
    stack.download().assert_hourly_agrees()


def test_listings_are_read_to_their_last_page(stack):
    s3, bucket = stack.aws.client("s3"), stack.ids["DataBucket"]
    stack.aws.put_empty(bucket, [f"t/invocations/day=2026-11-03/.{index}" for index in range(1001)])
    stack.aws.put_empty(bucket, [f"logs/{index:04}" for index in range(1000)])
    s3.put_object(Bucket=bucket, Key="logs/1000", Body=json.dumps(record("1000")))
    for added in (1, 0):
        assert stack.here.json("run", f"{stack.data}/logs", "--out", f"{stack.data}/t")["rows_added"] == added


def test_a_log_group_is_read_past_empty_pages_and_throttling(stack):
    pages = {None: ([record("a")], "1"), "1": ([], "2"), "2": ([record("b")], None)}
    asked = []

    def logs(call):
        asked.append(call.arguments)
        if len(asked) == 2:
            return call.refuse(400, "ThrottlingException")
        calls, token = pages[call.arguments.get("nextToken")]
        return Reply(
            200, json.dumps({"events": [{"message": json.dumps(c)} for c in calls], "nextToken": token}).encode()
        )

    stack.gateway.script = logs
    stack.here.seismo("run", "logs:/bedrock", "--out", "data", "--since", "2026-11-03T10:00")
    assert {name: row["source"] for name, row in stack.here.rows().items()} == dict.fromkeys("ab", "logs:/bedrock")
    assert pick(asked[0], "logGroupName", "startTime") == ("/bedrock", START.timestamp() * 1000)
    stack.gateway.script = lambda call: call.refuse(400, "ResourceNotFoundException")
    assert (
        "logs:/none: ResourceNotFoundException"
        in stack.here.seismo("run", "logs:/none", "--out", "data", status=1).stderr
    )


def test_local_work_never_calls_aws(stack):
    stack.gateway.calls.clear()
    stack.here.one(record("a", model="arn:aws:bedrock:us-east-1:111122223333:application-inference-profile/x"))
    stack.here.seismo("reprice", "data")
    assert stack.gateway.calls == []


def bedrock_logging(stack, config):
    """Stands in for the one logging configuration of an account."""

    def script(call):
        if call.action == "bedrock:PutLogging":
            config.clear()
            config.update(call.arguments["loggingConfig"])
        if call.action.startswith("bedrock:"):
            return Reply(200, json.dumps({"loggingConfig": config} if config else {}).encode())

    stack.gateway.script = script
    return config


def unwell(stack, *options, status):
    checks = stack.here.json("doctor", *options, status=status)["checks"]
    assert all(check["mend"] for check in checks if check["status"] != "ok")
    return {check["check"]: check["found"] for check in checks if check["status"] in ("broken", "unknown")}


def test_doctor_takes_a_new_stack_to_health(stack):
    config = bedrock_logging(stack, {})
    assert "within five minutes" in stack.here.seismo("doctor", status=1).stderr
    stack.now = step_start(datetime.now(UTC))
    stack.tick(0)
    assert (unwell(stack, status=1), config) == ({"logging": "invocation logging is off in us-east-1"}, {})
    assert unwell(stack, "--enable-logging", status=0) == {}
    kinds = {f"{kind}DataDeliveryEnabled": True for kind in ("text", "image", "embedding", "video", "audio")}
    assert config == {"s3Config": {"bucketName": stack.ids["LogBucket"]}} | kinds
    grant = {"Effect": "Allow", "Principal": {"Service": "bedrock.amazonaws.com"}, "Action": "s3:Put*"}
    grant["Resource"] = f"arn:aws:s3:::{stack.ids['LogBucket']}/another/AWSLogs/1/*"
    stack.aws.client("s3").put_bucket_policy(Bucket=stack.ids["LogBucket"], Policy=json.dumps({"Statement": grant}))
    assert set(unwell(stack, status=1)) == {"bucket policy"}


def test_doctor_finds_each_broken_link(aws, deploy):
    bucket, s3 = aws.bucket(), aws.client("s3")
    rule = {"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "aws:kms", "KMSMasterKeyID": "key-1"}}
    s3.put_bucket_encryption(Bucket=bucket, ServerSideEncryptionConfiguration={"Rules": [rule]})
    stack = deploy(ExistingLogBucket=bucket, LogPrefix="bedrock")
    stack.tick()
    stack.sync(topic="arn:aws:sns:us-east-1:000000000000:not-allowed")
    aws.client("sqs").send_message(QueueUrl=stack.ids["DeadLetterQueue"], MessageBody="{}")
    bedrock_logging(
        stack, {"s3Config": {"bucketName": bucket, "keyPrefix": "bedrock"}, "textDataDeliveryEnabled": False}
    )
    expected = {"logging", "bucket policy", "bucket events", "bucket key", "schedule", "dead letters", "topic"}
    assert set(unwell(stack, status=1)) == expected
    assert "EventBridgeConfiguration" not in s3.get_bucket_notification_configuration(Bucket=bucket)


def test_doctor_warns_of_a_kind_of_data_that_is_not_logged_and_adds_it_unless_it_was_turned_off(stack):
    kinds = {f"{kind}DataDeliveryEnabled": kind != "image" for kind in ("text", "image", "embedding", "video")}
    bedrock_logging(stack, {"s3Config": {"bucketName": stack.ids["LogBucket"]}} | kinds)
    for options, off in [([], "image and audio"), (["--enable-logging"], "image")]:
        logging = stack.here.json("doctor", "--log-bucket", stack.ids["LogBucket"], *options)["checks"][0]
        assert logging["status"] == "warning" and f"off for {off} data" in logging["found"]


def test_enabling_logging_only_ever_adds(stack):
    group = {"cloudWatchConfig": {"logGroupName": "theirs", "roleArn": "role"}, "imageDataDeliveryEnabled": True}
    options = ("--log-bucket", stack.ids["LogBucket"], "--enable-logging")
    config = bedrock_logging(stack, dict(group))
    assert unwell(stack, *options, status=0) == {}
    assert config.items() > group.items()
    config = bedrock_logging(stack, {"s3Config": {"bucketName": "theirs"}})
    assert "will not change" in stack.here.seismo("doctor", *options, status=1).stderr
    assert config == {"s3Config": {"bucketName": "theirs"}}
