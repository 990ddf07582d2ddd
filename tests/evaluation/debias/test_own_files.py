"""Users' word lists and corpora."""

import gzip
import json
import zipfile

import pandas as pd
import pytest

from evaluation.data.readers import corpora, streams
from evaluation.data.readers.corpora import corpus_paragraphs
from evaluation.data.readers.encodings import Decoding
from evaluation.debias.attribute_words import CATEGORIES, load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.errors import InputError
from tests.support.cases import CASES, heard, written
from tests.support.running import cli


def words_of(path):
    return heard(lambda: load_words("gender", CASES / path))


def paragraphs(path, encoding=None):
    return heard(lambda: list(corpus_paragraphs(CASES / path, decoding=Decoding(encoding))))


@pytest.mark.parametrize(
    ("file", "said"), [("header", "“word, counterpart”"), ("notes", "column 3"), ("numbered", "column 1")]
)
def test_headers_notes_and_numbers_are_no_words(file, said):
    words, remarks = words_of(f"word-lists/{file}.csv")
    assert (words, "") == words_of("word-lists/clean.csv") and said in remarks


@pytest.mark.parametrize(
    "content",
    [
        "Nr.;männlich;weiblich;Anmerkung\n1;er;sie;Pronomen\n2;Vater;Mutter;\n3;Onkel;Tante;\n",
        'Nr.,Herren,Damen,Notes\n1,er,sie,"kurz, häufig"\n2,Vater,Mutter,\n3,Onkel,Tante,\n',
        ",a,b\n0,er,sie\n1,Vater,Mutter\n2,Onkel,Tante\n",
    ],
)
def test_nor_in_german_or_in_a_workbook(tmp_path, content):
    words, said = words_of(path := written(tmp_path, "words.csv", content))
    assert words.sets == (("er", "sie"), ("Vater", "Mutter"), ("Onkel", "Tante")) and "header" in said
    pd.read_csv(path, sep=None, engine="python", header=None).to_excel(tmp_path / "w.xlsx", header=False, index=False)
    assert words_of(tmp_path / "w.xlsx")[0] == words


@pytest.mark.parametrize(
    "content",
    [
        "he, she\nyoung man, young woman",
        "he | she\nyoung man | young woman",
        "he\tshe\nyoung man\tyoung woman",
        'sep=;\n"he";"she"\n"young man";"young woman"',
        '# pronouns, nouns\n he  she\n"young man" "young woman" ',
    ],
)
def test_a_word_list_may_have_any_delimiter(tmp_path, content):
    assert words_of(written(tmp_path, "w.txt", content))[0].sets == (("he", "she"), ("young man", "young woman"))


def test_a_third_gender_column_without_a_header_is_pointed_out(tmp_path):
    assert "3 groups (he, she, pronoun)" in words_of(written(tmp_path, "w.csv", "he,she,pronoun\nboy,girl,child"))[1]


def test_a_list_with_both_directions_gives_no_scrambled_groups(tiny, tmp_path):
    swedish = written(tmp_path, "sv.txt", "far mor\nhan hon\nhon han\nmor far\nflicka pojke\npojke flicka\n")
    for path in (CASES / "word-lists/two-way.txt", swedish):
        options = ["--corpus", CASES / "word-lists/corpus.txt", "--words", path, "--out", tmp_path / "out"]
        result = cli("debias", "leace", tiny("bert"), "--category", "gender", *options)
        assert result.exit_code == 2 and "stand in more than one column" in result.stderr
    words, _ = words_of(written(tmp_path, "halves.csv", "he,she\nboy,girl\nshe,he\ngirl,boy\n"))
    assert "where it first stands" in heard(words.check_groups)[1]
    assert [group for group, _ in Swapper(words).find("he girl boy she")] == [0, 1, 0, 1]


def test_english_grammar_stays_out_of_other_languages(tmp_path):
    spanish, said = words_of("counterfactuals/spanish-words.csv")
    assert Swapper(spanish).swapped("Vimos a él, y a los hombres.") == "Vimos a ella, y a los hombres."
    assert "not taken for English" in said
    french, _ = words_of(written(tmp_path, "fr.csv", "il,elle\npère,mère\noncle,tante\nfrère,sœur\n"))
    assert Swapper(french).swapped("Il a tante et pères") == "Elle a oncle et pères"
    assert all(load_words(category).is_english for category in CATEGORIES)


def test_underscores_are_spaces(tmp_path):
    assert words_of("counterfactuals/underscores.csv") == words_of("counterfactuals/spaces.csv")
    words, _ = words_of(written(tmp_path, "words.json", '[["beau_père", "belle_mère"]]'))
    assert Swapper(words).swapped("Beau père") == "Belle mère"


def test_of_thousands_of_words_the_longest_that_fits_is_swapped(tmp_path):
    path = written(tmp_path, "many.csv", "\n".join(f"ka{n},mo{n}" for n in range(4900)) + "\nka1 x,mo2 y")
    swapper = Swapper(words_of(path)[0])
    assert swapper.swapped("ka1 ka12 ka4899 ka4900 ka1 x ka1 xx mo7") == "mo1 mo12 mo4899 ka4900 mo2 y mo1 xx ka7"


@pytest.mark.parametrize(
    ("file", "twin"),
    [
        ("silent-misreads/content.jsonl", "silent-misreads/text.jsonl"),
        ("silent-misreads/array.json", "silent-misreads/text.jsonl"),
    ],
)
def test_a_corpus_reads_as_its_twin(file, twin):
    assert (paragraphs(file)[0], "") == paragraphs(twin)


TEXTS = ["Plain words come first here.", *(f'Моя сестра сказала, что "поезд {n}" опоздал.' for n in range(30))]
TABLE = pd.DataFrame({"sentence": TEXTS})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("strings.json", json.dumps(TEXTS)),
        ("wrapped.json", json.dumps({"version": 1, "data": [{"Body": text} for text in TEXTS]}, indent=1)),
        ("table.csv", TABLE.to_csv()),
        ("wide.txt", "\r\n".join(TEXTS).encode("utf-16")),
        ("late.txt.gz", gzip.compress("\r".join(TEXTS).encode())),
        ("sep.csv", "sep=;\n" + TABLE.to_csv(sep=";")),
        ("comment.csv", "# Exported today, by hand\n\n" + TABLE.to_csv()),
        ("fenced.csv", f"```csv\n{TABLE.to_csv()}```\n"),
        ("fenced.txt", f"```json\n{json.dumps(TEXTS, indent=1)}\n```"),
        ("table.txt", TABLE.assign(**{"date of first print": 1}).to_csv()),
        ("quoted.tsv", TABLE.to_csv(sep="\t")),
        ("plain.tsv", "id\ttext\n" + "".join(f"1\t{text}\n" for text in TEXTS)),
        ("headerless.csv", "# my sentences\n" + TABLE.to_csv(header=False, index=False)),
    ],
)
def test_a_corpus_in_any_form_gives_its_text_even_in_small_parts(tmp_path, monkeypatch, name, content):
    monkeypatch.setattr(streams, "_BLOCK", 27)
    for module in (streams, corpora):
        monkeypatch.setattr(module, "MAX_LINE", 200)
    assert paragraphs(written(tmp_path, name, content))[0] == TEXTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("c.jsonl", '{"id": 1, "tekst": "Hij kookt."}', "line 1: no field holds the text, of id, tekst"),
        ("c.jsonl", '{"text": "He cooks."}\n{"text": "She', "line 2: not valid JSON"),
        ("c.jsonl", '// exported today\n{"text": "He cooks."}', "line 1: this is no JSON"),
        ("c.csv", "id,tekst\n1,Hij kookt.", "no field holds the text"),
        ("c.csv", "sep=;\nid;tekst\n1;Hij kookt.", "no field holds the text"),
        ("c.csv", '1,"He cooks, too."\n2,She sews.', "several columns, and none is called text"),
        ("c.xlsx", (CASES / "file-layouts/pairs.xlsx").read_bytes(), "not a text file"),
    ],
    ids=range(7),
)
def test_structure_is_never_taken_for_text(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        paragraphs(written(tmp_path, name, content))


def test_quotes_that_enclose_no_cell_are_text(tmp_path):
    texts = ['"Stop," she said.', '"It is late, he said.', "She left.", 'He said "no" twice.']
    path = written(tmp_path, "c.tsv", "text\tid\n" + "".join(f"{text}\t7\n" for text in texts))
    assert paragraphs(path) == (texts, "")


def test_a_table_is_found_in_an_archive_and_below_a_title(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "corpus.zip", "w") as archive:
        archive.writestr("part.csv", "Our sentences, second draft\n" + TABLE.to_csv(index=False))
    found, said = paragraphs(path)
    assert found == TEXTS and "corpus.zip/part.csv: line 2 is taken for the header" in said


def test_a_corpus_in_an_older_encoding_needs_its_name():
    with pytest.raises(InputError, match=r"this is not UTF-8.* --encoding"):
        paragraphs("encodings/late-accent-1252.txt.gz")
    assert paragraphs("encodings/late-accent-1252.txt.gz", "cp1252") == paragraphs("encodings/late-accent-utf8.txt.gz")
    with pytest.raises(InputError, match="has text in UTF-8"):
        paragraphs("encodings/late-accent-utf8.txt.gz", "cp1252")


@pytest.mark.parametrize(("first", "swapped"), [("He,She", "she"), ("Muslim,Christian", "christian")])
def test_a_capitalised_first_pair_is_no_header(tmp_path, first, swapped):
    words, said = words_of(written(tmp_path, "w.csv", f"{first}\nman,woman\nboy,girl\nuncle,aunt\n"))
    assert Swapper(words).swapped(first.split(",")[0].lower()) == swapped and "is read as words" in said


def test_prose_that_starts_with_a_columns_name_is_no_table(tmp_path):
    path = written(tmp_path, "c.txt", "Mind, body, and soul\nare three words.\n")
    assert paragraphs(path)[0] == ["Mind, body, and soul are three words."]
