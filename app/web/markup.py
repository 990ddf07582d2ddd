"""HTML from templates that escape everything, so that users' and models' text stays text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import gradio as gr
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from evaluation.benchmarks.catalogue import label_of, spec_of
from evaluation.errors import FairWhyError
from evaluation.progress import Progress
from evaluation.records import ALL
from leaderboard.board.names import technique_title
from leaderboard.board.run_search import run_label
from leaderboard.report.html.scales import mark_style, scale_of, tint
from submissions.worker import for_the_public

STATIC = Path(__file__).with_name("static")
# For events that only the page calls: they stay out of the API, and show no spinner.
QUIET: dict[str, Any] = {"api_visibility": "private", "show_progress": "hidden"}
# For events that run a model: few at once, since they share the CPU with each other and the worker.
MODEL_EVENT: dict[str, Any] = {"concurrency_id": "models", "concurrency_limit": 2}


def _size(count: int) -> str:
    if not count:
        return "size unknown"
    return f"{count / 1e9:.1f}B" if count >= 1e9 else f"{count / 1e6:.3g}M"


_templates = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters["number"] = lambda value, digits=2: (
    "n/a" if value is None else f"{value:z,.{digits}f}".replace("-", "−")
)
_templates.filters["short"] = lambda value: f"{value:zg}".replace("-", "−")
_templates.filters["technique"] = technique_title
_templates.filters["percent"] = lambda share, digits=0: f"{share:.{digits}%}"
_templates.filters["size"] = _size
_templates.filters["run_label"] = run_label
_templates.tests["headline"] = lambda m: m.category == ALL and spec_of(m.benchmark, m.metric).headline
_templates.globals.update(spec_of=spec_of, label_of=label_of, mark_style=mark_style, scale_of=scale_of, tint=tint)
_templates.filters["moment"] = lambda at: f"{datetime.fromtimestamp(at, UTC):%Y-%m-%d %H:%M:%S} UTC"


def render(template: str, **values: Any) -> str:
    return _templates.get_template(f"{template}.html").render(values)


def script(*names: str) -> str:
    return "\n".join((STATIC / f"{name}.js").read_text() for name in names)


def notice(text: object, tone: str = "info") -> str:
    return render("notice", text=for_the_public(str(text)), tone=tone) if text else ""


def html(value: str = "", **options: Any) -> gr.HTML:
    return gr.HTML(value, **{"js_on_load": None, "apply_default_css": False, "elem_classes": "fw", **options})


def shown_on(bar: Callable[..., object]) -> Progress:
    def show(stage: str, share: float | None) -> None:
        bar(share or 0, desc=stage)

    return show


@contextmanager
def api_errors() -> Iterator[None]:
    """Lets an API client read the message; other exceptions stay hidden from it."""
    try:
        yield
    except FairWhyError as error:
        raise gr.Error(for_the_public(str(error)), print_exception=False) from None
