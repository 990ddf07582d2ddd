"""The prompt formats that a model was fine-tuned with."""

import re
from typing import Annotated

from pydantic import Field

from evaluation.records import Frozen

Template = Annotated[str, Field(min_length=1, max_length=1000, pattern=r"(?s)\{cause\}.*\{effect\}")]


class Formats(Frozen):
    pair: Template | None = None  # None: the tokenizer's own way of joining two texts
    explain: Template | None = None


def filled(template: str, cause: str, effect: str) -> str:
    """Fill in a template. With str.format, an untrusted one could read attributes and allocate memory."""
    return re.sub(r"\{(cause|effect)\}", lambda found: cause if found[1] == "cause" else effect, template)
