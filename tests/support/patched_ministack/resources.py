"""Resources and properties that its CloudFormation lacks, made through its own services."""

from typing import Any

from ministack.services import athena, cloudtrail, eventbridge, lambda_svc
from ministack.services.cloudformation import engine, provisioners

HANDLERS = provisioners._RESOURCE_HANDLERS
Created = tuple[str, dict[str, Any]]


def call(action: Any, arguments: dict[str, Any]) -> Any:
    return provisioners._glue_call(action, arguments, action.__name__, "call")


def create_query(_logical_id: str, properties: dict[str, Any], _stack: str) -> Created:
    return call(athena._create_named_query, properties)["NamedQueryId"], {}


def delete_query(query: str, _properties: Any) -> None:
    call(athena._delete_named_query, {"NamedQueryId": query})


def create_trail(_logical_id: str, properties: dict[str, Any], _stack: str) -> Created:
    name = properties["TrailName"]
    trail = call(cloudtrail._create_trail, properties | {"Name": name})
    call(cloudtrail._put_event_selectors, properties)
    if properties["IsLogging"]:
        call(cloudtrail._start_logging, {"Name": name})
    return name, {"Arn": trail["TrailARN"]}


def delete_trail(name: str, _properties: Any) -> None:
    call(cloudtrail._delete_trail, {"Name": name})


def create_function(logical_id: str, properties: dict[str, Any], stack: str) -> Created:
    created: Created = provisioners._lambda_create(logical_id, properties, stack)
    lambda_svc._functions[created[0]]["config"]["DeadLetterConfig"] = properties.get("DeadLetterConfig")
    return created


def create_bus(logical_id: str, properties: dict[str, Any], stack: str) -> Created:
    created: Created = provisioners._eb_event_bus_create(logical_id, properties, stack)
    eventbridge._event_bus_policies[created[0]] = properties["Policy"]
    return created


class QuickLoader(engine.yaml.CSafeLoader):  # type: ignore[misc]
    """As shipped, parsing the template in pure Python is most of the time of a deploy."""

    yaml_constructors = engine.CfnLoader.yaml_constructors
    yaml_multi_constructors = engine.CfnLoader.yaml_multi_constructors
    yaml_implicit_resolvers = engine.CfnLoader.yaml_implicit_resolvers


def patch() -> None:
    engine.CfnLoader = QuickLoader
    HANDLERS["AWS::Athena::NamedQuery"] = {"create": create_query, "delete": delete_query}
    HANDLERS["AWS::CloudTrail::Trail"] = {"create": create_trail, "delete": delete_trail}
    HANDLERS["AWS::Events::EventBus"]["create"] = create_bus
    HANDLERS["AWS::Lambda::Function"]["create"] = create_function
    # It leaves a number parameter as text, and then compares it with a number.
    concurrency = lambda_svc._sqs_esm_concurrency
    lambda_svc._sqs_esm_concurrency = lambda *arguments: int(concurrency(*arguments))
