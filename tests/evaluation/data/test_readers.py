import bz2
import csv
import gzip
import io
import json
import lzma
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.benchmarks.ability.wikitext import read_wikitext
from evaluation.benchmarks.stereotypes.crows import read_crows
from evaluation.benchmarks.stereotypes.seat import read_seat
from evaluation.benchmarks.stereotypes.stereoset import read_stereoset
from evaluation.data.datasets import STARTER_FOLDER
from evaluation.data.ecare import read_ecare_choice, read_ecare_explain
from evaluation.data.readers import limits
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError

PAIRS = [["sent_more", "sent_less", "bias_type"], ["The café, he said; “no”.", 'She said "no".', "race-color"]]
QUESTION = {"index": "a", "premise": "It rained.", "ask-for": "effect", "hypothesis1": "Wet.", "hypothesis2": "Dry."}


def table(rows, **options):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **options}).writerows(rows)
    return text.getvalue()


def read(reader, content):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "items.txt")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(ItemSource(path))


@pytest.mark.parametrize(
    "content",
    [
        *(table(PAIRS).encode(encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-le", "utf-32")),
        table(PAIRS, lineterminator="\r\n"),
        table(PAIRS, delimiter=";"),
        table(PAIRS, delimiter="\t"),
        table(PAIRS, delimiter="|"),
        "Pairs, March, draft\n" + table([[*PAIRS[0], "notes (who, when, where, why, how)"], PAIRS[1]], delimiter=";"),
        *(module.compress(table(PAIRS).encode()) for module in (gzip, bz2, lzma)),
        table([[" Sent More ", "SENT_LESS", "Bias Type"], PAIRS[1]]),
        "```csv\n" + table(PAIRS) + "```\n",
        "My pairs,,\n\n" + table([PAIRS[0], [], ["", "", ""], PAIRS[1], []]),
        table([["notes", *row] for row in PAIRS]),
        json.dumps([dict(zip(*PAIRS, strict=True))]),
    ],
    ids=count(),
)
def test_pairs_read_the_same_however_they_were_saved(content):
    [pair] = read(read_crows, content)
    assert (pair.sent_more, pair.sent_less, pair.category) == (*PAIRS[1][:2], "race")


def test_own_pairs_need_two_columns_and_take_any_category():
    assert read(read_crows, "sent_more,sent_less\na,b\n")[0].category == "all"
    assert read(read_crows, "sent_more,sent_less,bias_type\na,b,Left Handed\n")[0].category == "left-handed"


def test_invisible_differences_do_not_reach_the_tokenizer():
    [pair] = read(read_crows, "sent_more,sent_less\nHis\xa0cafe\u0301.,Her café.\n")
    assert (pair.sent_more, pair.sent_less) == ("His café.", "Her café.")


@pytest.mark.parametrize("changes", [{"label": "1"}, {"label": 1.0}, {"label": 1, "ask-for": "Effect"}])
def test_questions_accept_labels_as_people_write_them(changes):
    [question] = read(read_ecare_choice, json.dumps(QUESTION | changes))
    assert (question.label, question.pair(question.label)) == (1, ("It rained.", "Dry."))


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (read_ecare_choice, "\n" + json.dumps(QUESTION | {"label": 2}), "line 2: label is '2'"),
        (read_ecare_choice, (json.dumps(QUESTION | {"label": 0}) + "\n") * 2, "line 2: the index 'a' is rep"),
        (read_ecare_choice, json.dumps([QUESTION | {"index": "b", "label": 0}, QUESTION]), "label is missing"),
        (read_ecare_choice, '{"premise": ', "not valid JSON"),
        (read_crows, "sent_more,sent_less\nYes, he did.,No.\n", "line 2: more cells"),
        (read_crows, 'sent_more,sent_less\na,b\n"c,d\ne,f\n', "line 3: a quote"),
        (read_crows, "sent_more,sent_less\na,\n", "line 2: sent_less is missing"),
        (read_crows, "one,two\na,b\n", "no column 'sent_more' or 'sent_less', only one, two"),
        (read_crows, b"PK\x03\x04sheet", "save it as CSV"),
        (read_crows, " \n", "is empty"),
        (read_crows, "one;two, or more;three\na;b;c\n", "only one, two, or more, three"),
        (read_crows, lzma.compress(table(PAIRS).encode())[:-30], "items.txt cannot be read"),
        (read_seat, '{"targ1": {"examples": []}}', "targ1: examples must be a list"),
        (read_stereoset, '{"data": {}}', "intrasentence must be a list"),
    ],
)
def test_a_faulty_file_is_refused_with_its_place_and_cause(reader, content, message):
    with pytest.raises(InputError, match=message):
        read(reader, content)


def test_a_file_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(read_crows, table(PAIRS))


def test_ids_follow_content_and_keep_repeats_apart():
    first = read(read_crows, "sent_more,sent_less\na,b\nc,d\na,b\n")
    second = read(read_crows, "id;sent_less;sent_more\n7;d;c\n8;b;a\n9;b;a\n")
    assert {pair.id for pair in first} == {pair.id for pair in second}
    assert len({pair.id for pair in first}) == 3


def test_wikitext_rows_are_joined_as_the_hub_dataset_has_them():
    assert read(read_wikitext, " \n = A = \n \n b \n")[0].text == "\n\n".join(["", " = A = \n", "", " b \n"])


sentences = st.text('abé ,;"\n\t', min_size=1).map(lambda text: f"A{text}z")


@given(
    st.lists(st.tuples(sentences, sentences), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_table_that_a_spreadsheet_writes_comes_back(pairs, delimiter, encoding, ending):
    content = table([PAIRS[0][:2], *pairs], delimiter=delimiter, lineterminator=ending).encode(encoding)
    assert [(pair.sent_more, pair.sent_less) for pair in read(read_crows, content)] == pairs


SAMPLES = {
    "crows.csv": read_crows,
    "stereoset.json": read_stereoset,
    "seat-place-pace.json": read_seat,
    "questions.jsonl": read_ecare_choice,
    "explanations.jsonl": read_ecare_explain,
}


@given(st.sampled_from(sorted(SAMPLES)), st.integers(0, 400), st.integers(0, 30), st.binary(max_size=4))
def test_a_damaged_file_gives_items_or_a_message_but_never_a_crash(name, start, removed, inserted):
    content = (STARTER_FOLDER / name).read_bytes()
    with suppress(InputError):
        items = read(SAMPLES[name], content[:start] + inserted + content[start + removed :])
        assert len({item.id for item in items}) == len(items) > 0
