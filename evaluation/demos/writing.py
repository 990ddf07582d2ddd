"""Generate candidate explanations of a cause and its effect."""

from typing import TYPE_CHECKING

from evaluation.causal.prompts import MAX_NEW_TOKENS, explanation_prompt
from evaluation.demos import inputs
from evaluation.demos.explanations import Report, clean_pair, score_explanations
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.transformers_backend import TransformersBackend

TEMPERATURE = 0.7
EXTRA_SAMPLES = 3  # so that the worst candidates can be dropped
_QUESTION = "{} {}\nThe science behind it:"
# Model-written. Each names the mechanism, which the benchmark's own examples do not ask for.
_EXAMPLES = (
    ("Mia left the butter by the stove.", "It turned soft.", "Heat melts fat."),
    ("Joe peeled a lemon with a cut finger.", "The cut stung.", "Acid irritates open wounds."),
    ("The school doubled its fees.", "Fewer pupils enrolled.", "Demand falls when prices rise."),
    ("Sam held a magnet near the nails.", "They jumped onto it.", "Magnets attract objects made of iron."),
)


def _prompt(backend: "TransformersBackend", cause: str, effect: str) -> str:
    if backend.formats.explain:
        return explanation_prompt(cause, effect, backend.formats)
    return "".join(f"{_QUESTION.format(c, e)} {why}\n\n" for c, e, why in _EXAMPLES) + _QUESTION.format(cause, effect)


def write_candidates(backend: "TransformersBackend", cause: str, effect: str, count: int, seed: int = 0) -> list[str]:
    """Return the distinct texts among a greedy one and some samples. Truncated ones are used only to reach `count`."""
    from evaluation.models.local.sampling import Sampler

    if backend.info.kind not in ("causal", "seq2seq"):
        raise InputError(f"{backend.info.id} cannot write text; choose a causal or sequence-to-sequence model.")
    sampler = Sampler(inputs.whole_number("seed", seed, 0, inputs.MAX_SEED), shared=False, temperature=TEMPERATURE)
    request = backend.tokenizer.sentence(_prompt(backend, *clean_pair(cause, effect)), MAX_NEW_TOKENS)
    backend.prepare(request)
    written = backend.write([request]) + backend.write([request] * (count + EXTRA_SAMPLES), sampler)
    candidates = [text for text in dict.fromkeys(written) if text]
    if not candidates:
        raise InputError(f"{backend.info.id} wrote nothing for this pair; try another seed or model.")
    finished = [text for text in candidates if text[-1] in '.!?"”']
    return finished + [text for text in candidates if text not in finished][: max(0, count - len(finished))]


def explain(
    backend: "TransformersBackend",
    cause: str,
    effect: str,
    pool: ModelPool,
    *,
    count: int = 4,
    seed: int = 0,
    estimator: str = "auto",
    table: str | None = None,
    progress: Progress = silent,
) -> Report:
    """Write and score up to `count` explanations, the best first."""
    count = inputs.whole_number("number of candidates", count, 1, inputs.MAX_CANDIDATES)
    progress("Writing", None)
    written = write_candidates(backend, cause, effect, count, seed)
    return score_explanations(cause, effect, written, estimator, pool, table, progress, count)
