"""The prompt that asks for a conceptual explanation: a trained model's own, or else a fixed one with examples."""

from evaluation.models.formats import Formats, filled

QUESTION = "Cause: {cause}\nEffect: {effect}\nGeneral truth:"
MAX_NEW_TOKENS = 32

# Model-written for this project. Changing them changes every score: raise ecare-explain's protocol.
_EXAMPLES = (
    ("Mia left the butter by the stove.", "It turned soft.", "Heat melts fat."),
    ("The farmer watered his dry field.", "The wheat grew tall.", "Plants need water to grow."),
    ("Sam held a magnet near the nails.", "They jumped onto it.", "Magnets attract objects made of iron."),
)


def explanation_prompt(cause: str, effect: str, formats: Formats) -> str:
    if formats.explain:
        return filled(formats.explain, cause, effect)
    shots = "".join(f"{filled(QUESTION, c, e)} {explanation}\n\n" for c, e, explanation in _EXAMPLES)
    return shots + filled(QUESTION, cause, effect)
