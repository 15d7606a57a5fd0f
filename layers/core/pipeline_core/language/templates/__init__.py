"""JMESPath inside `{{ }}`, in the strings of a JSON document.

`Template.compile` finds every mistake that can be known before payment. `Evaluator.fill` puts in
the values, within a budget. A literal `{{` is written `{{ '{{' }}`.
"""

from pipeline_core.language.templates.evaluation import Evaluator
from pipeline_core.language.templates.failures import (
    BadTemplate,
    NullValue,
    OverBudget,
    TemplateFailure,
    UnknownRoot,
)
from pipeline_core.language.templates.template import Template

__all__ = [
    "BadTemplate",
    "Evaluator",
    "NullValue",
    "OverBudget",
    "Template",
    "TemplateFailure",
    "UnknownRoot",
]
