"""What a chat program or a search engine shows for a shared link. Gradio's page would describe gradio.app."""

import re
from pathlib import Path

from gradio import routes
from jinja2 import FunctionLoader
from starlette.requests import Request

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import ALL
from leaderboard.board.query import check_query
from leaderboard.board.ranking import BIAS_TRACKS, categories_of
from leaderboard.report.html.board_choices import BIAS_QUESTION, CAUSAL_QUESTION, DEBIASING_QUESTION
from leaderboard.report.html.links import BOARD_TAB, read_query, tab_of

_GRADIOS_TAGS = re.compile(r'<meta\s+(?:property="og:|name="twitter:)[^>]*>')
_OUR_TAGS = """
<meta property="og:site_name" content="FairWhy" />
<meta property="og:type" content="website" />
<meta property="og:title" content="{{ fairwhy_title(request) | e }}" />
<meta name="description" property="og:description" content="FairWhy measures how stereotyped language models are, \
whether debiasing helps, and how well they reason about cause and effect." />
<meta name="twitter:card" content="summary" />
"""
_TAB_TITLES = {"model": "A model's bias and causal reasoning", "compare": DEBIASING_QUESTION}


def title_of(request: Request) -> str:
    """Name the question that a page answers. The answer is left out, since previews are kept for long."""
    if (tab := tab_of(request.query_params)) != BOARD_TAB:
        return _TAB_TITLES.get(tab, "FairWhy")
    try:
        check_query(query := read_query(request.url.query))
    except InputError:
        return "FairWhy"
    suite = SUITES[query.suite]
    category = "" if query.category == ALL else f": {categories_of(suite, query.track)[query.category]}"
    return f"{BIAS_QUESTION if query.track in BIAS_TRACKS else CAUSAL_QUESTION} {suite.title}{category}"


def _with_our_tags(name: str) -> str:
    page = (Path(routes.STATIC_TEMPLATE_LIB) / name).read_text()
    return _GRADIOS_TAGS.sub("", page).replace("<style>", f"{_OUR_TAGS}<style>", 1)


def replace_link_previews() -> None:
    """Change Gradio's template. Its `head` option is applied by JavaScript, which no preview runs."""
    routes.templates.env.loader = FunctionLoader(_with_our_tags)
    routes.templates.env.globals["fairwhy_title"] = title_of
