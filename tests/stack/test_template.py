"""Safe defaults, and the AWS rules that the emulator doesn't enforce."""

import json
import re
import tomllib

import pytest

from pipeline_core.api import gateway
from tests.stack.template import RESOURCES, TEMPLATE, of_type, properties, values_of
from tests.stack.toolchain import PROJECT

PARAMETERS = TEMPLATE["Parameters"]
FUNCTIONS = of_type("AWS::Serverless::Function")
GLOBALS = TEMPLATE["Globals"]["Function"]
NAME_LENGTHS = {"AWS::S3::Bucket": 63, "AWS::KMS::Key": 36}  # the most that AWS allows, or makes


def test_only_the_facilitators_credentials_have_no_default():
    required = {name for name, parameter in PARAMETERS.items() if "Default" not in parameter}
    assert required == {"FacilitatorKeyId", "FacilitatorKeySecret"}
    assert PARAMETERS["FacilitatorKeySecret"]["NoEcho"]


def test_every_parameter_has_a_description_and_a_constraint():
    for name, parameter in PARAMETERS.items():
        assert parameter["Description"], name
        assert parameter.keys() & {"AllowedValues", "AllowedPattern", "MinValue", "MinLength"}, name


def test_the_testnet_environment_leaves_nothing_to_ask_for():
    config = tomllib.loads((PROJECT / "samconfig.toml").read_text())
    overrides = config["testnet"]["deploy"]["parameters"]["parameter_overrides"]
    # A guided deployment saves the list as one string, with the values quoted.
    chosen = dict(re.findall(r'(\w+)="?([^\s"\']+)', str(overrides)))
    assert chosen.keys() <= PARAMETERS.keys()
    assert (chosen["Network"], chosen["FacilitatorKeyId"]) == ("eip155:84532", "none")


def route_throttles(high):
    routes = properties("Stage")["RouteSettings"].items()
    return {key: t["Fn::If"][1 if high else 2] if "Fn::If" in t else t for key, t in routes}


def test_each_route_has_a_throttle_of_its_own():
    stage, routes = properties("Stage"), of_type("AWS::ApiGatewayV2::Route")
    throttles = {"$default": stage["DefaultRouteSettings"], **route_throttles(high=False)}
    assert throttles.keys() == {route["RouteKey"] for route in routes.values()}
    assert all(t["ThrottlingRateLimit"] and t["ThrottlingBurstLimit"] for t in throttles.values())
    # API Gateway refuses settings for a route that doesn't exist yet.
    assert set(RESOURCES["Stage"]["DependsOn"]) == routes.keys()


def test_logs_expire():
    assert GLOBALS["LoggingConfig"]["LogGroup"] == {"Ref": "FunctionLogs"}
    for group in of_type("AWS::Logs::LogGroup").values():
        assert group["RetentionInDays"] == {"Ref": "LogRetentionDays"}


def test_access_logs_hold_no_payload_and_no_task_id():
    line = json.loads(properties("Stage")["AccessLogSettings"]["Format"])
    assert "$context.requestId" in line.values()  # API Gateway insists on it
    assert not re.search("path|body|header", " ".join(line.values()), re.IGNORECASE)


@pytest.mark.parametrize("name", of_type("AWS::S3::Bucket"))
def test_storage_is_encrypted_and_private(name):
    assert properties("DeadLetters")["SqsManagedSseEnabled"]
    bucket = properties(name)
    assert list(values_of("SSEAlgorithm", bucket)) == ["AES256"]
    assert list(bucket["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert set(values_of("Effect", properties("BucketPolicy"))) == {"Deny"}


def test_the_ledger_has_backups_and_callers_data_has_none():
    assert list(values_of("PointInTimeRecoveryEnabled", properties("LedgerTable"))) == [True]
    assert not any(values_of("PointInTimeRecoveryEnabled", properties("TasksTable")))


@pytest.mark.parametrize("name", ["LedgerTable", "WalletKey"])
def test_the_ledger_and_the_key_outlive_the_stack(name):
    assert RESOURCES[name]["DeletionPolicy"] == "RetainExceptOnCreate"
    assert RESOURCES[name]["UpdateReplacePolicy"] == "Retain"


def test_no_policy_has_a_wildcard_action_or_resource():
    actions = list(values_of("Action", RESOURCES))
    assert actions
    assert not [action for action in actions if "*" in action]
    statements = values_of("Statement", RESOURCES)
    unbounded = [one for one in statements if "*" in values_of("Resource", one)]
    assert set(values_of("Action", unbounded)) == {"lambda:GetAccountSettings"}  # it takes no ARN
    assert list(values_of("Resource", RESOURCES)).count("*") == len(unbounded)
    for policy in values_of("Policies", RESOURCES):  # a managed policy could hide one
        assert list(policy) == ["Statement"]


def test_only_step_and_books_can_spend_from_the_wallet():
    signers = {name for name, r in RESOURCES.items() if "kms:Sign" in values_of("Action", r)}
    secret = {"Ref": "WalletSecretArn"}
    readers = {name for name, r in RESOURCES.items() if secret in values_of("Resource", r)}
    assert signers == readers == {"StepFunction", "BooksFunction"}


def test_the_webhook_function_can_only_read_the_ledger():
    statements = values_of("Statement", properties("WebhookFunction"))
    on_the_ledger = [one for one in statements if "LedgerTable" in str(one)]
    assert list(values_of("Action", on_the_ledger)) == ["dynamodb:BatchGetItem"]


def test_the_state_machines_role_allows_exactly_what_its_definition_does():
    machine = properties("StateMachine")
    definition = json.loads((PROJECT / machine["DefinitionUri"]).read_text())
    arns = {f"${{{name}}}": arn for name, arn in machine["DefinitionSubstitutions"].items()}
    called = set(values_of("Resource", definition))
    assert called == arns.keys(), "a state uses something other than a function's ARN"
    assert all(arn["Fn::GetAtt"][0] in FUNCTIONS for arn in arns.values())

    assert list(values_of("Action", machine["Policies"])) == ["lambda:InvokeFunction"]
    allowed = values_of("Resource", machine["Policies"])
    assert sorted(map(str, allowed)) == sorted(map(str, arns.values()))


def test_tracing_is_on():
    assert GLOBALS["Tracing"] == "Active"
    assert properties("StateMachine")["Tracing"]["Enabled"]


def test_the_gateway_and_the_handlers_agree_on_cors():
    cors = properties("Api")["CorsConfiguration"]
    assert tuple(cors["AllowHeaders"]) == gateway.ALLOWED_HEADERS
    assert tuple(cors["ExposeHeaders"]) == gateway.EXPOSED_HEADERS


def test_a_browser_may_take_any_header_through_the_303_to_the_bucket():
    [rule] = properties("Bucket")["CorsConfiguration"]["CorsRules"]
    assert (rule["AllowedOrigins"], rule.get("AllowedHeaders")) == (["*"], ["*"])


def test_a_browser_may_read_the_headers_that_its_standard_does_not_expose():
    assert {"Date", "Allow"} <= {*properties("Api")["CorsConfiguration"]["ExposeHeaders"]}


def longest(value):
    """The most characters that an environment variable's value can come to."""
    if isinstance(value, str):
        return len(value)
    if value == {"Ref": "AWS::NoValue"}:
        return 0
    for parameter in (PARAMETERS[ref] for ref in values_of("Ref", value) if ref in PARAMETERS):
        if parameter["Type"] == "Number" or "AllowedValues" in parameter:
            return 20
        return parameter.get("MaxLength", 42)  # the patterns without one allow an address at most
    for resource in (RESOURCES[ref] for ref in values_of("Ref", value) if ref in RESOURCES):
        return NAME_LENGTHS.get(resource["Type"], 160)
    if value == {"Ref": "AWS::StackName"}:
        return 128
    return 160  # a name or an ARN from AWS


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_longest_parameters_fit_in_lambdas_4_kb_environment(name):
    own = FUNCTIONS[name].get("Environment", {}).get("Variables", {})
    variables = GLOBALS["Environment"]["Variables"] | own
    assert len(json.dumps({key: "x" * longest(value) for key, value in variables.items()})) < 4096


@pytest.mark.parametrize("high", [False, True])
def test_a_preflight_has_as_much_room_as_any_request_that_it_precedes(high):
    throttles = route_throttles(high)
    for limit in ("ThrottlingRateLimit", "ThrottlingBurstLimit"):
        assert throttles["OPTIONS /{proxy+}"][limit] == max(t[limit] for t in throttles.values())


@pytest.mark.parametrize("state", ["Confirm", "Step", "Finish"])
def test_a_throttled_state_waits_without_using_up_its_retries_for_faults(state):
    definition = json.loads((PROJECT / properties("StateMachine")["DefinitionUri"]).read_text())
    throttled, *_ = definition["States"][state]["Retry"]
    assert throttled["ErrorEquals"] == ["Lambda.TooManyRequestsException"]
    assert throttled["MaxAttempts"] >= 8


def test_no_table_needs_a_kms_key():
    """DynamoDB then encrypts with its own. Leaving the property out would fail an update."""
    for table in of_type("AWS::DynamoDB::Table").values():
        assert table["SSESpecification"] == {"SSEEnabled": False}


@pytest.mark.parametrize("separator", [",", ", "])
def test_rpc_url_takes_several_nodes_with_keys_in_their_urls(separator):
    nodes = separator.join(f"https://base-{n}.example/v2/{'k' * 80}" for n in range(4))
    assert re.fullmatch(PARAMETERS["RpcUrl"]["AllowedPattern"], nodes)
    assert len(nodes) <= PARAMETERS["RpcUrl"]["MaxLength"]
