"""Settings, against the template that fills them."""

from pipeline_core.infra.settings import Settings
from tests.harness.world import _settings


def test_no_default_contradicts_the_template():
    deployed = _settings({})
    defaults = {n: f.default for n, f in Settings.model_fields.items() if not f.is_required()}
    stated = {name: default for name, default in defaults.items() if default != ""}
    assert stated == {name: getattr(deployed, name) for name in stated}


def test_none_is_a_refund_policy_and_elsewhere_means_left_out():
    settings = _settings({"RefundPolicy": "none", "PayTo": "none"})
    assert (settings.refund_policy, settings.pay_to) == ("none", "")
