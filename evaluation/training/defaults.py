"""Each training task's settings, where the user gives none. Imports no torch."""

from typing import Any

from evaluation.benchmarks.ability import fine_tuned

GLUE_TASKS, TRANSFER_TASKS = fine_tuned.GLUE_TASKS, tuple(fine_tuned.TRANSFER_TASKS)
_GLUE = {"epochs": 3, "batch": 32, "learning_rate": 2e-5, "seed": 0, "seeds": 3}
_ECARE = {"epochs": 2, "batch": 32, "seed": 0}
DEFAULTS: dict[str, dict[str, Any]] = {
    "glue": _GLUE,
    "transfer": {**_GLUE, "batch": 16},
    "ecare-choice": {**_ECARE, "learning_rate": 3e-5, "loss": "softmax"},
    "ecare-explain": {**_ECARE, "learning_rate": 5e-5},
    "ecare-multitask": {**_ECARE, "learning_rate": 5e-5, "loss": "softmax"},
    "ecare-gru": {**_ECARE, "epochs": 10, "batch": 64, "learning_rate": 2e-3},
}
WARMUP = 0.06  # for e-CARE; GLUE and further pre-training have none, as in their paper
