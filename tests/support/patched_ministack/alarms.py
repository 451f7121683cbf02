"""A clock for its alarms that a test can set. While it is set, missing data can breach, after any warm-up."""

import os
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from ministack.services import cloudwatch
from ministack.services.cloudformation import provisioners

CLOCK = Path(os.environ["ALARM_CLOCK"])
SHIPPED_EVALUATE = cloudwatch._evaluate_alarm
SHIPPED_RECORD = provisioners._cw_metric_alarm_record
# By alarm, when its warm-up starts and ends.
WARM_UPS: dict[str, tuple[float, float]] = {}


def now() -> float:
    return float(CLOCK.read_text()) if CLOCK.exists() else time.time()


def has_data(alarm: dict[str, Any]) -> bool:
    """As shipped, any dimensions will do."""
    dimensions = cloudwatch._dims_key({each["Name"]: each["Value"] for each in alarm.get("Dimensions") or []})
    points = cloudwatch._metrics.get((alarm["Namespace"], alarm["MetricName"], dimensions), [])
    since = now() - alarm["Period"] * alarm["EvaluationPeriods"]
    return any(point["Timestamp"] >= since for point in reversed(points))


def record(name: str, properties: dict[str, Any]) -> Any:
    minutes = int(properties.get("WarmUpConfiguration", {}).get("WarmUpPeriodDurationInMinutes", 0))
    WARM_UPS[name] = (time.time(), time.time() + 60 * minutes)
    return SHIPPED_RECORD(name, properties)


def evaluate(alarm: dict[str, Any]) -> None:
    before = alarm["StateValue"]
    start, end = WARM_UPS.get(alarm["AlarmName"], (0, 0))
    if not alarm.get("MetricName") or has_data(alarm):
        SHIPPED_EVALUATE(alarm)
    elif start <= now() < end:
        return
    elif CLOCK.exists() and alarm.get("TreatMissingData") == "breaching" and before != "ALARM":
        alarm["StateValue"] = "ALARM"
        cloudwatch._dispatch_alarm_actions(alarm, before, "ALARM", "no data")


def patch() -> None:
    cloudwatch.time = SimpleNamespace(**vars(time) | {"time": now})
    cloudwatch._evaluate_alarm = evaluate
    provisioners._cw_metric_alarm_record = record
