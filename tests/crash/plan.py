"""From the calls that scenarios were seen to make, to the scenarios that crash those calls."""

from tests.crash.scenario import Scenario


def faults_for(call):
    faults = ["stop before"]  # a read leaves no trace, so stopping after it would be the same
    if call.writes:
        faults += ["stop after", "lose the reply"]
    # A stale read in invoke could charge twice. But a task's debts are read only to be shown, and
    # whether it has any yet depends on timing.
    of_debts = "tasks:" in call.site and "ledger:" in call.site
    if call.writes or (call.function == "invoke" and not of_debts):
        faults += ["race"]
    if call.writes and call.to_aws:
        faults += ["repeat"]  # as botocore does when a reply is lost
    return faults


def points(scenario):
    """Whether the caller tries again makes a difference only to a crash in invoke."""
    return [(call, call.function == "invoke" and scenario.resends > 0) for call in scenario.calls]


def crash_new_calls(played, known=()):
    """Each fault at each call that isn't `known`, after whatever it took to reach that call."""
    first_to_reach = {}
    for scenario in played:
        for point in points(scenario):
            first_to_reach.setdefault(point, scenario)
    return [
        Scenario(scenario.story, scenario.faults | {call: fault}, scenario.resends)
        for (call, resent), scenario in first_to_reach.items()
        if (call, resent) not in known
        for fault in faults_for(call)
    ]
