"""How AWS hands an event from one service to the next."""

import json
from typing import Any

from ministack.core.responses import get_region, request_scope
from ministack.services import eventbridge, lambda_svc, sqs

SHIPPED_INVOKE = lambda_svc._execute_function_with_config_scope
SHIPPED_FORWARD = eventbridge._dispatch_to_event_bus
SHIPPED_DISPATCH = eventbridge._dispatch_event


def invoke(function: Any, event: Any, *rest: Any, **options: Any) -> Any:
    """As shipped, a log subscription invokes its function once, and drops the event if that fails."""
    if isinstance(event, dict) and "awslogs" in event:
        return lambda_svc.invoke_async_with_retry(function, event)
    return SHIPPED_INVOKE(function, event, *rest, **options)


def dead_letter(queue_arn: str, _function: str, event: Any, _result: Any) -> None:
    """A function's dead-letter queue gets the event itself. As shipped, it gets a destination's envelope."""
    queue = sqs._queue_url(queue_arn.rsplit(":", 1)[1])
    sqs._act_send_message({"QueueUrl": queue, "MessageBody": json.dumps(event)}, queue)


def forward(bus: Any, *rest: Any) -> None:
    """As shipped, no event leaves its account or region."""
    with request_scope(bus.account_id, bus.region):
        SHIPPED_FORWARD(bus, *rest)


def dispatch(event: Any, *rest: Any) -> Any:
    """As shipped, a forwarded event takes the region of the bus that it reaches. It keeps that of its origin."""
    event["Region"] = event.setdefault("_Origin", event.get("Region", get_region()))
    return SHIPPED_DISPATCH(event, *rest)


def patch() -> None:
    lambda_svc._execute_function_with_config_scope = invoke
    lambda_svc._route_async_failure = dead_letter
    eventbridge._dispatch_to_event_bus = forward
    eventbridge._dispatch_event = dispatch
