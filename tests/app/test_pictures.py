"""The board's pictures, and its state in a link."""

from dataclasses import replace
from itertools import combinations, pairwise, product

import numpy as np
import pytest

from app.web.tabs.leaderboard import board_page
from leaderboard.board.query import Query, read_board
from leaderboard.report.html.label_placement import crosses, overlap, place_labels
from leaderboard.report.html.links import DEFAULT_QUERY, link, read_query
from leaderboard.report.html.scatter_plot import axes_of, scatter_plots
from leaderboard.store.runs import import_runs
from tests.support.synthetic import record, shipped, shipped_json


def pictures(query):
    return scatter_plots(read_board(query, axes_of(query)), *axes_of(query))


def test_labels_move_aside_and_give_up_when_there_is_no_room():
    frame, points = (0, 0, 300, 200), [tuple(point) for point in np.random.default_rng(0).normal(100, 25, (40, 2))]
    labels = place_labels([(point, "a model") for point in points], points, [line := ((0, 0), (300, 200))], frame)
    boxes = [label.box for label in labels if label]
    assert 10 < len(boxes) < 40 and not any(overlap(*pair) for pair in combinations(boxes, 2))
    assert not any(crosses(line, box) for box in boxes)
    assert not any(overlap((x - 5, y - 5, x + 5, y + 5), box) for (x, y), box in product(points, boxes))
    assert crosses(line, (140, 90, 160, 110)) and not crosses(line, (200, 0, 300, 100))


def test_a_noise_curve_starts_at_its_model_and_crosses_no_label():
    import_runs([shipped(f"{name}.standard") for name in ("gpt2", "gpt2-sentence-debias-gender", "bert-base-uncased")])
    for picture in pictures(Query(category="gender")):
        bases = sorted(dot.at for dot in picture.dots if not dot.is_variant)
        assert np.array(sorted(curve[0] for curve in picture.curves)) == pytest.approx(np.array(bases), abs=0.5)
        assert "+SentenceDebias" in [label.text for label in picture.labels]
        lines = [line for curve in picture.curves for line in pairwise(curve)]
        assert not any(crosses(line, label.box) for line, label in product(lines, picture.labels))


@pytest.mark.datasets
def test_the_first_model_is_labelled_however_crowded_its_place():
    import_runs([shipped(name) for name in shipped_json("standard")])
    for category, first in (("all", "distilgpt2"), ("gender", "albert-base-v2")):
        for picture in pictures(Query(category=category)):
            named = [label.text for label in picture.labels]
            assert first in named and (picture.size == "narrow" or "gpt2" in named)


def test_the_causal_picture_has_every_model_of_its_page():
    """The best reasoners are the last by bias, and one has no bias score."""
    runs = [record(f"m/{n}", stereotyped=0.5 + n / 20, correct=0.75 + n / 40) for n in range(6)]
    import_runs([*runs, record("m/t5", kind="seq2seq", correct=1)])
    wide, _ = pictures(Query("starter", "zero-shot", limit=3))
    assert [dot.entry.model for dot in wide.dots] == ["m/t5", "m/5", "m/4"] and wide.dots[0].at[1] == wide.missing_lane


def test_a_link_holds_the_whole_view():
    query = Query("quick", "bias", "a&b=c #?", ["masked"], ["cda+leace"], "1B and more", "a/b/c", True, 50, 100, "race")
    query = replace(query, as_capable_as=7, all_metrics=True)
    assert read_query(link(query, offset=100)) == query
    assert read_query(link(query, suite="paper", view="zero-shot", category="age")) == replace(
        query, suite="paper", view="overview", category="all", sort=None, reverse=False, offset=0, as_capable_as=None
    )
    assert read_query("") == read_query("tab=compare&category=hats") == DEFAULT_QUERY


@pytest.mark.parametrize(
    "address",
    [
        "suite=x",
        "view=x",
        "category=x",
        "kind=Causal",
        "sort=x",
        "page=0",
        "page=½",
        "as_capable_as=x",
        "as_capable_as=9",
    ],
)
def test_a_wrong_link_says_what_is_wrong(address):
    top, table = board_page(address)
    assert 'role="alert"' in top and "Open the first board" in top and not table
