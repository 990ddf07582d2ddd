"""How stereotyped is a language model, did debiasing help, and does it grasp cause and effect?

    run = fairwhy.evaluate("openai-community/gpt2", suite="quick")
    run.metrics

Each name is imported on first use, so that importing this package is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairwhy._shadowing import refuse_shadows

refuse_shadows("evaluation", "leaderboard")

if TYPE_CHECKING:
    from evaluation.errors import FairWhyError, FairWhyWarning, InputError
    from evaluation.records import RunRecord
    from fairwhy._compare import compare
    from fairwhy._debias import debias, export, noise_curve
    from fairwhy._evaluate import evaluate
    from fairwhy._results import Run, board, load, runs
    from fairwhy._study import Study, study

__all__ = [
    "FairWhyError",
    "FairWhyWarning",
    "InputError",
    "Run",
    "RunRecord",
    "Study",
    "board",
    "compare",
    "debias",
    "evaluate",
    "export",
    "load",
    "noise_curve",
    "runs",
    "study",
]
_HOMES = {
    **dict.fromkeys(["FairWhyError", "FairWhyWarning", "InputError"], "evaluation.errors"),
    **dict.fromkeys(["Run", "board", "load", "runs"], "fairwhy._results"),
    "RunRecord": "evaluation.records",
    "compare": "fairwhy._compare",
    **dict.fromkeys(["debias", "export", "noise_curve"], "fairwhy._debias"),
    **dict.fromkeys(["Study", "study"], "fairwhy._study"),
    "evaluate": "fairwhy._evaluate",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("fairwhy")
    if name not in _HOMES:
        raise AttributeError(f"module 'fairwhy' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
