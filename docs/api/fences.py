"""Show a docstring's >>> example as code. Markdown alone would take it for a quotation."""

import re

import griffe


class FenceExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            example = r"(?m)^>>> .*(\n.+)*"
            obj.docstring.value = re.sub(example, "```pycon\n\\g<0>\n```", obj.docstring.value)
