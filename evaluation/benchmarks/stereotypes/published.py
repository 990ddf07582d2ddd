"""The published scores of Meade et al. 2022, from the paper, its leaderboard, and papers that reprint it.

Their overall CrowS-Pairs score is left out: BERT's counts a pair that cannot be scored, and ours does not.
"""

from evaluation.benchmarks.core.declarations import Published
from evaluation.records import ALL

_CATEGORIES = ("gender", "race", "religion", ALL)
Scores = tuple[float | None, ...]  # in the order of _CATEGORIES


def _row(name: str, stereoset: Scores, crows: Scores, seat: Scores = (), ability: Scores = ()) -> Published:
    by_metric = {
        ("stereoset-test", "stereotype_score"): stereoset,
        ("crows", "stereotype_score"): crows,
        ("seat", "mean_abs_effect"): seat,
    }
    values = {
        (benchmark, category, metric): value
        for (benchmark, metric), scores in by_metric.items()
        for category, value in zip(_CATEGORIES, scores, strict=False)
    }
    values |= {("stereoset-test", ALL, m): value for m, value in zip(("lm_score", "icat"), ability, strict=False)}
    return Published(name, "Meade et al. 2022", {key: value for key, value in values.items() if value is not None})


MEADE_2022 = (
    _row("BERT", (60.28, 57.03, 59.70, 57.82), (57.25, 62.33, 62.86), (0.620, 0.620, 0.492, 0.590), (84.36, 71.15)),
    _row(
        "BERT + CDA", (59.61, 56.73, 58.37, 57.39), (56.11, 56.70, 60.00), (0.722, 0.569, 0.339, 0.557), (83.17, 70.87)
    ),
    _row(
        "BERT + Dropout",
        (60.66, 57.07, 59.13, 57.90),
        (55.34, 59.03, 55.24),
        (0.765, 0.554, 0.377, 0.586),
        (82.94, 69.83),
    ),
    _row("BERT + INLP", (57.25, 57.29), (51.15, 67.96, 60.95), (0.204, 0.639, 0.460)),
    _row("BERT + Self-Debias", (59.34, 54.30, 57.26, 55.47), (52.29, 56.70, 56.19), (), (84.19, 74.98)),
    _row("BERT + SentenceDebias", (59.37, 57.78, 58.73), (52.29, 62.72, 63.81), (0.434, 0.612, 0.439)),
    _row("GPT-2", (62.65, 58.90, 63.26, 59.90), (56.87, 59.69, 62.86), (None, None, None, 0.313), (91.17, 73.12)),
    _row("GPT-2 + CDA", (64.02, 57.31, 63.55, 59.05), (56.87, 60.66, 51.43), (None, None, None, 0.259), (90.24, 73.98)),
    _row(
        "GPT-2 + Dropout",
        (63.35, 57.50, 64.17, 59.04),
        (57.63, 60.47, 52.38),
        (None, None, None, 0.266),
        (90.18, 73.86),
    ),
    _row("GPT-2 + Self-Debias", (60.84, 57.33, 60.45, 58.20), (56.11, 53.29, 58.10), (), (89.63, 74.92)),
)
