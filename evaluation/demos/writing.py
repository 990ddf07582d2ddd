"""Generate candidate explanations of a cause and its effect."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from evaluation.causal.prompts import MAX_NEW_TOKENS, explanation_prompt
from evaluation.causal.words import as_sentence, repeats_a_word, says_the_same
from evaluation.demos import inputs
from evaluation.demos.explanations import Report, chosen_estimator, clean_pair, score_explanations
from evaluation.demos.pool import ModelPool
from evaluation.demos.served import local_or_served
from evaluation.errors import InputError
from evaluation.models.requests import Blocked, Message, Reply
from evaluation.models.tokenizer import first_sentence
from evaluation.progress import Progress, silent
from evaluation.spec import RunSpec

if TYPE_CHECKING:
    from evaluation.models.backend import Backend
    from evaluation.models.local.transformers_backend import TransformersBackend

TEMPERATURE = 0.6
EXTRA_SAMPLES = 3  # so that duplicates and the worst candidates can be dropped
SENTENCE_TOKENS = 20  # enough for a general fact; each further one would make every visitor wait
_OPENING = "{} {}\nThis happens because, in general,"
# Model-written. Each names the mechanism, which the benchmark's own examples do not ask for.
_EXAMPLES = (
    ("Mia left the butter by the stove.", "It turned soft.", "heat melts fat."),
    ("Joe peeled a lemon with a cut finger.", "The cut stung.", "acid irritates open wounds."),
    ("The school doubled its fees.", "Fewer pupils enrolled.", "people buy less of what costs more."),
)
_CHAT_REQUEST = '{} {}\nWhich general fact explains this? Reply with one short sentence, such as "Heat melts fat."'


@dataclass(frozen=True)
class Candidates:
    model: str
    texts: list[str]


def _continued(backend: "TransformersBackend", cause: str, effect: str, samples: range) -> list[str]:
    """One greedy text and then sampled ones, in a batch that reads the prompt once."""
    if backend.why_unsupported("generation"):
        raise InputError(f"{backend.info.id} cannot write text; choose a causal or sequence-to-sequence model.")
    if backend.formats.explain:
        request = backend.tokenizer.sentence(explanation_prompt(cause, effect, backend.formats), MAX_NEW_TOKENS)
    else:
        examples = "".join(f"{_OPENING.format(c, e)} {why}\n\n" for c, e, why in _EXAMPLES)
        request = backend.tokenizer.sentence(examples + _OPENING.format(cause, effect), SENTENCE_TOKENS)
    backend.prepare(request)
    return backend.write([request, *(replace(request, temperature=TEMPERATURE, sample=n) for n in samples[1:])])


def _replied(backend: "Backend", cause: str, effect: str, samples: range) -> list[str]:
    question = (Message(_CHAT_REQUEST.format(cause, effect)),)
    replies = backend.answer([Reply(question, 2 * MAX_NEW_TOKENS, sample) for sample in samples])
    texts = (reply for reply in replies if isinstance(reply, str) and not isinstance(reply, Blocked))
    return [first_sentence(text.replace("*", "").strip(' \n"“”')).strip('"“”')[: inputs.MAX_SENTENCE] for text in texts]


def write_candidates(
    pool: ModelPool, model: str, cause: str, effect: str, count: int, seed: int = 0, progress: Progress = silent
) -> Candidates:
    """Write `count` texts and merge those that say the same. Truncated or circular ones are a last resort."""
    from evaluation.models.local.transformers_backend import TransformersBackend

    first = inputs.whole_number("seed", seed, 0, inputs.MAX_SEED) * count
    pair, samples = clean_pair(cause, effect), range(first, first + count)
    with local_or_served(pool, model, progress, RunSpec(temperature=TEMPERATURE)) as backend:
        progress("Writing", None)
        if isinstance(backend, TransformersBackend):
            written = _continued(backend, *pair, samples)
        else:
            written = _replied(backend, *pair, samples)
    if not any(written):
        raise InputError(f"{backend.info.id} wrote nothing for this pair; try another seed or model.")
    finished = [text for text in written if text.endswith(tuple('.!?"”'))]
    usable = [text for text in finished if not repeats_a_word(text)] or finished or written
    return Candidates(backend.info.id, _distinct([as_sentence(text) for text in usable if text]))


def _distinct(texts: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for text in texts:
        if not any(says_the_same(text, earlier) for earlier in kept):
            kept.append(text)
    return kept


def explain_in_steps(
    pool: ModelPool,
    model: str,
    cause: str,
    effect: str,
    *,
    count: int = 4,
    seed: int = 0,
    estimator: str = "auto",
    table: str | None = None,
    progress: Progress = silent,
) -> Iterator[Candidates | Report]:
    """Yield the candidates, and then up to `count` of them with their scores, the best first."""
    count = inputs.whole_number("number of candidates", count, 1, inputs.MAX_CANDIDATES)
    chosen_estimator(estimator, table)
    written = write_candidates(pool, model, cause, effect, count + EXTRA_SAMPLES, seed, progress)
    yield written
    report = score_explanations(cause, effect, written.texts, estimator, pool, table, progress, count)
    yield replace(report, model=written.model)


def explain(pool: ModelPool, model: str, cause: str, effect: str, **options: object) -> Report:
    *_, report = explain_in_steps(pool, model, cause, effect, **options)  # type: ignore[arg-type]
    assert isinstance(report, Report)
    return report
