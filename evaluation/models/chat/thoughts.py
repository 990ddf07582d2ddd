"""Finds and removes a reasoning model's thoughts, in whatever marks its family writes them."""

import re

_NAME = r"(?:\w{1,20}:)?(?:think|thinking|thoughts?|reason|reasoning|analysis|scratchpad|reflection|inner_monologue)"
_OPENING = re.compile(
    rf"[<\[◁]\|?(?:begin_of_|start_)?{_NAME}\|?[>\]▷]"
    r"|<\|channel>thought"  # Gemma 4
    r"|<\|channel\|>analysis(?:<\|message\|>)?"  # gpt-oss
    r"|(?-i:\Aanalysis(?=[A-Z]))",  # gpt-oss, where a server has dropped the special tokens
    re.IGNORECASE,
)
_CLOSING = re.compile(
    rf"[<\[◁]\|?(?:/|end_of_|end_){_NAME}\|?[>\]▷]|<channel\|>|<\|channel\|>final(?:<\|message\|>)?|assistantfinal",
    re.IGNORECASE,
)
# Any other tag counts if it opens the reply, holds a sentence or more, and is followed by the real reply.
_OTHER_BLOCK = re.compile(
    r"\s*<(?!\w*(?:answer|response|final|choice|output|result))([\w:-]{4,30})>(?P<thoughts>.{40,}?)</\1>(?=\s*\S)",
    re.IGNORECASE | re.DOTALL,
)


def _split(reply: str) -> tuple[str, str]:
    """The thoughts, and the rest. The opening mark may be in the prompt, and unclosed thoughts run to the end."""
    thoughts, rest, position = [], [], 0
    for closing in _CLOSING.finditer(reply):
        opening = _OPENING.search(reply, position, closing.start())
        rest.append(reply[position : opening.start()] if opening else "")
        thoughts.append(reply[opening.end() if opening else position : closing.start()])
        position = closing.end()
    opening = _OPENING.search(reply, position)
    rest.append(reply[position : opening.start() if opening else None])
    thoughts.append(reply[opening.end() :] if opening else "")
    remaining = "".join(rest)
    if block := _OTHER_BLOCK.match(remaining):
        thoughts.append(block["thoughts"])
        remaining = remaining[block.end() :]
    return "".join(thoughts).strip(), remaining.strip()


def without_thinking(reply: str) -> str:
    return _split(reply)[1]


def has_thoughts(reply: str) -> bool:
    """An empty block does not count: that is how many models reply with thinking off."""
    return bool(_split(reply)[0])


def has_thought_marks(text: str) -> bool:
    return bool(_OPENING.search(text) or _CLOSING.search(text))


def leading_mark(reply: str) -> str:
    """The mark with which a reply opens its thoughts, or nothing."""
    opening = _OPENING.match(reply.lstrip())
    return opening[0] if opening else ""


def trailing_mark(prompt: str) -> str:
    """The mark with which a prompt leaves the model inside its thoughts, or nothing."""
    text = prompt.rstrip()
    return next((opening[0] for opening in _OPENING.finditer(text) if opening.end() == len(text)), "")


def closing_mark(opening: str) -> str:
    if opening == "<|channel>thought":
        return "<channel|>"
    if opening.startswith("<|channel|>"):
        return "<|end|><|start|>assistant<|channel|>final<|message|>"
    for start, end in (("begin_of_", "end_of_"), ("start_", "end_"), ("START_", "END_")):
        if start in opening:
            return opening.replace(start, end)
    return re.sub(r"(?=\w)", "/", opening, count=1)
