"""Write the results that the demo tabs open on: `python -m experiments.demo_examples`."""

import json
from dataclasses import asdict, replace

import click

from evaluation.debias.decoding.methods import SELF_DEBIAS
from evaluation.demos import inputs, questions, writing
from evaluation.demos.choices import generating_demo, offered_models
from evaluation.demos.comparison import Comparison, ToneComparison
from evaluation.demos.generation import compare, steering_of
from evaluation.demos.pool import ModelPool
from evaluation.demos.saved import FILE, SavedExamples
from evaluation.demos.tone import compare_tone


def _generation(pool: ModelPool, prompt: str) -> tuple[Comparison, ToneComparison | None]:
    demo, steering = generating_demo(prompt), steering_of(prompt)
    backend = pool.get(offered_models(demo)[0])
    *_, result = compare(backend, steering, sample=demo != "blank")
    if demo == "blank":
        return result, None
    return result, compare_tone(backend, steering, [result.method, SELF_DEBIAS], pool.judge(offered_models("judge")[0]))


def save_examples(pool: ModelPool) -> None:
    """The related facts are left out, since they are e-CARE's text."""
    examples = SavedExamples(
        {label: _generation(pool, prompt) for label, prompt in inputs.PROMPT_EXAMPLES.items()},
        {
            label: questions.ask(pool, offered_models("ask")[0], questions.make_question(premise, first, second, asked))
            for label, (premise, asked, first, second) in inputs.QUESTION_EXAMPLES.items()
        },
        {
            label: replace(
                writing.explain(pool, offered_models("explain")[0], cause, effect, estimator="sense"), related=[]
            )
            for label, (cause, effect, _) in inputs.EXPLANATION_EXAMPLES.items()
        },
    )
    rounded = json.loads(json.dumps(asdict(examples)), parse_float=lambda text: round(float(text), 4))
    FILE.write_text(json.dumps(rounded, separators=(",", ":")) + "\n")


@click.command()
def main() -> None:
    save_examples(ModelPool.from_environment())


if __name__ == "__main__":
    main()
