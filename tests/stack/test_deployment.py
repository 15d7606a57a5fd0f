"""The real `sam build` and `sam deploy`, against the emulator."""

from tests.harness.caller import TRACE_FORGE, Caller


def test_a_deployed_stack_sells_before_and_after_an_update(build, deployed):
    first, second = Caller(deployed), Caller(deployed)
    earlier = first.run(TRACE_FORGE)
    assert (earlier["status"], first.spent) == ("completed", 30000)

    build.deploy(deployed.emulator, Price=45000, Architecture="arm64")

    # The emulator only records the processor, and goes on running the functions on this one.
    describe = deployed.emulator.client("lambda").get_function_configuration
    assert describe(FunctionName=deployed.stack.resource("StepFunction"))["Architectures"] == [
        "arm64"
    ]
    assert (second.run(TRACE_FORGE)["status"], second.spent) == ("completed", 45000)
    assert first.poll(earlier["task_id"]).json()["final_output"] == earlier["final_output"]


def test_the_outputs_say_where_everything_is(deployed):
    stack = deployed.stack
    answer = deployed.emulator.client("cloudformation").describe_stacks(StackName=stack.name)
    outputs = {o["OutputKey"]: o["OutputValue"] for o in answer["Stacks"][0]["Outputs"]}

    assert stack.resource("Api") in outputs["ApiUrl"]
    assert outputs["DashboardUrl"].endswith(f"/{stack.resource('Dashboard')}")
    assert outputs["AlarmTopicArn"] == stack.resource("AlarmTopic")
    secret = deployed.emulator.client("secretsmanager").get_secret_value(
        SecretId=outputs["WebhookSecretArn"]
    )
    assert secret["SecretString"] == deployed.webhook_secret
