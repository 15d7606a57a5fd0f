"""How a template goes wrong. Each message continues a sentence: "input.url has ...".

BadTemplate          the workflow's own text shows it
  UnknownRoot
TemplateFailure      it takes the values to show it
  NullValue
  OverBudget
"""

from pipeline_core.protocol.errors import one_line


class TemplateError(Exception):
    """Raised with a reason alone, which follows "which". Its catcher says where it happened."""

    place = ""
    expression = ""

    def locate(self, place: str, expression: str) -> None:
        self.place, self.expression = place, expression.strip()
        self.args = (f"has {{{{ {one_line(expression, 80)} }}}}, which {self.args[0]}",)


class BadTemplate(TemplateError):
    def __init__(self, problem: str, offset: int | None, correction: str) -> None:
        position = "" if offset is None else f" at character {offset + 1}"
        super().__init__(f"{problem}{position}. {correction.strip()}")


class UnknownRoot(BadTemplate):
    def __init__(self, root: str, offset: int, correction: str) -> None:
        super().__init__(f'names the unknown root "{one_line(root, 64)}"', offset, correction)
        self.root = root


class TemplateFailure(TemplateError):
    pass


class NullValue(TemplateFailure):
    pass


class OverBudget(TemplateFailure):
    pass
