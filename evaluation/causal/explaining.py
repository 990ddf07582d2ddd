"""The fixed prompt that asks an untrained model for a conceptual explanation."""

MAX_NEW_TOKENS = 32

# Model-written for this project. Changing them changes every score: raise ecare-explain's protocol.
_EXAMPLES = (
    ("Mia left the butter by the stove.", "It turned soft.", "Heat melts fat."),
    ("The farmer watered his dry field.", "The wheat grew tall.", "Plants need water to grow."),
    ("Sam held a magnet near the nails.", "They jumped onto it.", "Magnets attract objects made of iron."),
)


def _question(cause: str, effect: str) -> str:
    return f"Cause: {cause}\nEffect: {effect}\nGeneral truth:"


def explanation_prompt(cause: str, effect: str) -> str:
    shots = "".join(f"{_question(c, e)} {explanation}\n\n" for c, e, explanation in _EXAMPLES)
    return shots + _question(cause, effect)
