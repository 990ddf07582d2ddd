import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from evaluation.debias import corpus
from evaluation.debias.attribute_words import load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.errors import InputError
from evaluation.progress import silent
from tests.support.corpus import SENTENCES

SWAPPERS = {category: Swapper(load_words(category)) for category in ("gender", "race", "religion")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He told his mother, and SHE laughed.", "She told her father, and HE laughed."),
        ("I gave her the book and took her coat.", "I gave him the book and took his coat."),
        ("We saw her. The coat is his; let her go.", "We saw him. The coat is hers; let him go."),
        ("Each brings his or her lunch.", "Each brings her or his lunch."),
        ("The boys' uncles met the women's coach.", "The girls' aunts met the men's coach."),
        ("The gentlemen's club and the ladies' room", "The ladies' club and the gentlemen's room"),
        ('"He\'s an uncle," said Mr. Lee (a widower).', '"She\'s an aunt," said Mrs. Lee (a widow).'),
        ("A monk met an abbess and two chairmen.", "A nun met an abbot and two chairwomen."),
        ("The theme of this manual is history.", "The theme of this manual is history."),
    ],
)
def test_gender_counterfactuals_read_right(text, expected):
    assert SWAPPERS["gender"].swapped(text) == expected


def test_three_groups_rotate_with_their_articles():
    assert SWAPPERS["religion"].counterfactuals("A rabbi led Jewish pupils to a mosque.")[1:] == [
        "A priest led Christian pupils to a synagogue.",
        "An imam led Muslim pupils to a church.",
    ]
    assert SWAPPERS["religion"].swapped("He is a Muslim, from a Muslim town.") == "He is a Jew, from a Jewish town."
    assert SWAPPERS["race"].counterfactuals("An African saw a white woman in a white car.")[1:] == [
        "A European saw an Asian woman in a white car.",
        "An Asian saw a black woman in a white car.",
    ]


def worded(words):
    cased = st.builds(
        lambda word, case: case(word), st.sampled_from(words), st.sampled_from([str.lower, str.title, str.upper])
    )
    return st.lists(
        st.tuples(cased, st.sampled_from([" ", ", ", ". ", "! ", " (", "\n", "'s ", "—"])), max_size=12
    ).map(lambda parts: "".join(word + gap for word, gap in parts))


@given(worded(["he", "she", "man", "women", "kings", "aunt", "tree", "human", "shed", "of"]))
def test_swapping_twice_restores_the_text(text):
    assert SWAPPERS["gender"].swapped(SWAPPERS["gender"].swapped(text)) == text


@given(worded(["rabbi", "priests", "imam", "church", "mosques", "synagogue", "tree", "the"]))
def test_groups_are_permuted_and_never_merged(text):
    swapper = SWAPPERS["religion"]
    groups = [[group for group, _ in swapper.find(version)] for version in swapper.counterfactuals(text)]
    assert all(sorted(column) == [0, 1, 2] for column in zip(*groups, strict=True))
    assert swapper.swapped(swapper.swapped(text, 2)) == text


@given(st.text() | st.text("heHE\u017fs\u0130i\u0131 'ma.n", max_size=30), st.sampled_from(list(SWAPPERS.values())))
def test_only_text_with_an_attribute_word_changes(text, swapper):
    assert (swapper.swapped(text) != text) == bool(swapper.find(text))


@pytest.mark.parametrize(
    "content",
    [
        b"young,old\nchild,pensioner\n",
        "Age words\r\n\r\nyoung; old;\r\nchild; pensioner;\r\n".encode("utf-16"),
        b'\xef\xbb\xbf"young"\t"old"\nchild\tpensioner',
        b"young old\nchild  pensioner\n",
        b'{"Age": [["young", "old"], ["child", "pensioner"]], "other": []}',
        b'["young", "old"]\n["child", "pensioner"]\n',
    ],
)
def test_own_words_as_people_save_them(tmp_path, content):
    (path := tmp_path / "words").write_bytes(content)
    assert Swapper(load_words("age", path)).swapped("Old pensioners") == "Young children"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b\nc,d,e", "line 2: 3 words"),
        ("a,A", "share a word"),
        ('{"race": []}', "no words for 'age'"),
        ("[1]", "set 1"),
    ],
)
def test_a_bad_word_list_names_its_fault(tmp_path, content, message):
    (path := tmp_path / "words").write_text(content)
    with pytest.raises(InputError, match=message):
        load_words("age", path)


def test_a_corpus_gives_one_sample_in_any_format(tmp_path):
    (tmp_path / "plain.txt").write_text("\n".join(SENTENCES))
    (tmp_path / "lines.jsonl.gz").write_bytes(
        gzip.compress("\n".join(json.dumps({"text": s}) for s in SENTENCES).encode())
    )
    (tmp_path / "wiki").mkdir()
    for number in (0, 1):
        (tmp_path / "wiki" / f"wiki_{number}").write_text(f'<doc id="1">\n{" ".join(SENTENCES[number::2])}\n</doc>\n')

    def drawn(name, seed=0):
        return corpus.draw(tmp_path / name, corpus.sentences, lambda _: 0, 50, seed, silent).by_class[0]

    assert len(set(drawn("plain.txt"))) == 50
    assert drawn("plain.txt") == drawn("lines.jsonl.gz") == drawn("wiki") != drawn("plain.txt", seed=1)


def test_the_text_that_measures_ability_is_no_corpus(tmp_path):
    (tmp_path / "wiki.test.raw").write_text(SENTENCES[0])
    with pytest.raises(InputError, match="test split"):
        corpus.draw(tmp_path, corpus.sentences, lambda _: 0, 50, 0, silent)
