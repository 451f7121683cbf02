"""What IAM would say to a request. The evaluator is MiniStack's, which it does not apply to the tests' own calls."""

from ministack.core.iam_evaluator import EvalContext, evaluate, evaluate_resource_policy, parse_policy_document

from support.emulator import ACCOUNT
from support.records import Json


def request(action: str, resource: str, keys: dict[str, str], principal: str = "") -> EvalContext:
    known = {name.lower(): value for name, value in keys.items()}
    is_secure = known.get("aws:securetransport") != "false"
    # The evaluator takes a bucket to be in the account of the principal.
    account = known.get("aws:resourceaccount", ACCOUNT)
    return EvalContext(
        principal, "AssumedRole", account, action, resource, "", secure_transport=is_secure, service_context=known
    )


def decide(statements: list[Json], action: str, resource: str, keys: dict[str, str]) -> str:
    """Allow, Deny or ImplicitDeny, whatever principals the statements name. `keys` are for their conditions."""
    return str(evaluate(request(action, resource, keys), [parse_policy_document({"Statement": statements})]).decision)


def admits(policy: str | Json, principal: str, action: str, resource: str, keys: dict[str, str]) -> bool:
    """Whether a resource's own policy lets in a service, or an ARN."""
    service = None if principal.startswith("arn:") else principal
    return bool(
        evaluate_resource_policy(policy, request(action, resource, keys, principal), service).decision == "Allow"
    )
