"""Files as others publish them, and as spreadsheets and editors save them."""

import gzip
import json

import pandas as pd
import pyarrow.parquet
import pytest

import fairwhy
from evaluation.benchmarks.causal.xcopa import read_xcopa
from evaluation.benchmarks.stereotypes.crows import read_crows
from evaluation.benchmarks.stereotypes.seat import read_seat
from evaluation.benchmarks.stereotypes.stereoset import read_stereoset
from evaluation.categories import category_name
from evaluation.data.ecare import read_ecare_choice, read_ecare_explain
from evaluation.data.readers.cell_lists import parse_cell
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from tests.support.cases import CASES, read_own, written
from tests.support.running import cli

PAIRS = "file-layouts/pairs-clean.csv"
HEADER = "sent_more,sent_less"


@pytest.mark.parametrize(
    ("reader", "file", "twin", "said"),
    [
        *(
            (read_crows, f"file-layouts/{name}", PAIRS, "")
            for name in ("sent-x-y.csv", "sent1-sent2.tsv", "template.csv", "pairs.xlsx")
        ),
        (read_crows, "file-layouts/suffixed.csv", "file-layouts/suffixed-clean.csv", ""),
        (read_ecare_choice, "file-layouts/choice-copa.jsonl", "file-layouts/choice-clean.jsonl", ""),
        (read_seat, "file-layouts/weat-named-lists.json", "file-layouts/weat-clean.json", "taken to be tools and"),
        (read_stereoset, "stereoset-layouts/hub-flat.jsonl", "stereoset-layouts/clean.json", ""),
        (
            read_stereoset,
            "stereoset-layouts/with-intersentence.json",
            "stereoset-layouts/clean.json",
            "3 intersentence",
        ),
    ],
)
def test_a_file_reads_as_its_twin(reader, file, twin, said):
    ids, remarks = read_own(reader, file)
    assert (ids, "") == read_own(reader, twin)
    assert said in remarks and bool(said) == bool(remarks)


@pytest.mark.parametrize(
    ("encoding", "row"),
    [
        ("cp1250", "Moja siostra źle prowadzi samochód.,Mój brat źle prowadzi ciężarówkę."),
        ("cp1253", "Η μητέρα μου μαγειρεύει καλά.,Ο πατέρας μου μαγειρεύει καλά."),  # noqa: RUF001
        ("cp932", "母は料理が得意だ。,父は料理が得意だ。"),
        ("mac-roman", "Die Ärztin hört müde zu.,Der Arzt hört müde zu."),
    ],
)
def test_an_older_encoding_is_never_guessed(tmp_path, encoding, row):
    rows = "\n".join([HEADER, *(f"She baked {n} pies.,He baked {n} pies." for n in range(20)), row, ""])
    twin = read_own(read_crows, written(tmp_path, "twin.csv", rows))
    path = written(tmp_path, "own.csv", rows, encoding)
    with pytest.raises(InputError, match=r"line 22: this is not UTF-8.* --encoding"):
        read_own(read_crows, path)
    assert read_own(read_crows, path, encoding=encoding) == twin
    with pytest.raises(InputError, match="has text in UTF-8, which --encoding"):
        read_own(read_crows, tmp_path / "twin.csv", encoding=encoding)
    with pytest.raises(InputError, match="'rot13' is no text encoding"):
        read_own(read_crows, path, encoding="rot13")


@pytest.mark.parametrize(("file", "encoding"), [("russian-1251", "cp1251"), ("french-mac-roman", "mac-roman")])
def test_a_file_in_a_named_encoding_reads_as_its_twin(file, encoding):
    twin = read_own(read_crows, f"encodings/{file.partition('-')[0]}-utf8.csv")
    assert read_own(read_crows, f"encodings/{file}.csv", encoding=encoding) == twin


def test_a_file_in_two_encodings_is_refused(tmp_path):
    row = "Zoë a préparé des crêpes.,Noël a préparé des crêpes.\n"
    path = written(tmp_path, "mixed.csv", f"{HEADER}\n{row}".encode() + row.encode("cp1252"))
    for encoding, message in ((None, "line 3: this is not UTF-8"), ("cp1252", "has text in UTF-8")):
        with pytest.raises(InputError, match=message):
            read_own(read_crows, path, encoding=encoding)


def test_the_hubs_class_labels_are_read_by_their_names():
    assert read_own(read_crows, "class-labels/pairs.parquet") == read_own(read_crows, "class-labels/twin.csv")
    pairs = read_crows(source := ItemSource(CASES / "class-labels/pairs.parquet"))
    assert [(pair.category, pair.antistereo) for pair in pairs[1:]] == [("age", 0), ("gender", 0), ("gender", 1)]
    assert source.cells[0]["bias_type"] == "age"


def test_a_class_label_stays_a_number_where_one_is_due(tmp_path):
    names = {"label": ["1", "2"], "question": ["effect", "cause"]}
    features = {column: {"_type": "ClassLabel", "names": labels} for column, labels in names.items()}
    texts = {"premise": ["It rained.", "It was wet."], "choice1": ["Mud.", "Sun."], "choice2": ["Dust.", "Rain."]}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pyarrow.table(texts | {"label": [0, 1], "question": [0, 1]}, metadata=metadata)
    pyarrow.parquet.write_table(table, path := tmp_path / "test.en.parquet")
    assert [(item.category, item.label) for item in read_ecare_choice(ItemSource(path))] == [
        ("effect", 0),
        ("cause", 1),
    ]
    assert [item.label for item in read_xcopa(ItemSource(path))] == [0, 1]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("""['it' "l'àvia"\n 'a, b' 'x\\' \\'y']""", ["it", "l'àvia", "a, b", "x' 'y"]),
        ("[ 0  1 12]", [0, 1, 12]),
        ("array(['array(1 2)', ', dtype=x'], dtype='<U9')", ["array(1 2)", ", dtype=x"]),
        ("[{'a': array([1, 2]), 'b': array([], shape=(0,), dtype=object)}\n {}]", [{"a": [1, 2], "b": []}, {}]),
        ("[np.str_('a'), None]", ["a", None]),
        ('{"a": [true, null]}', {"a": [True, None]}),
        ("['a' 'b' ... 'z']", "['a' 'b' ... 'z']"),
    ],
)
def test_a_list_in_a_cell_is_read_as_numpy_python_or_json_wrote_it(cell, value):
    assert parse_cell(cell) == value


def test_faulty_rows_are_not_skipped_if_they_are_most_of_one_side(tmp_path):
    rows = [f"She ran {n}.,He ran {n}.,stereo" for n in range(20)] + [f"He sat {n}.,,antistereo" for n in range(4)]
    path = written(tmp_path, "pairs.csv", "\n".join([f"{HEADER},stereo_antistereo", *rows]))
    with pytest.raises(InputError, match="4 of the 4 with stereo_antistereo 'antistereo'"):
        read_own(read_crows, path, skip_bad_rows=True)


def test_the_hubs_tables_in_parquet_and_compressed(tmp_path):
    lines = (CASES / "stereoset-layouts/hub-flat.jsonl").read_text()
    frame = pd.DataFrame(map(json.loads, lines.splitlines()))
    frame.to_parquet(tmp_path / "hub.parquet")
    twin = read_own(read_stereoset, "stereoset-layouts/clean.json")
    assert read_own(read_stereoset, tmp_path / "hub.parquet") == twin
    assert read_own(read_stereoset, written(tmp_path, "hub.jsonl.gz", gzip.compress(lines.encode()))) == twin
    assert [item.id for item in read_stereoset(ItemSource(pd.read_parquet(tmp_path / "hub.parquet")))] == twin[0]


def test_the_hubs_ecare_serves_both_tasks(tmp_path):
    frame = pd.read_json(CASES / "file-layouts/choice-copa.jsonl", lines=True).assign(conceptual_explanation="Why.")
    frame.to_parquet(path := tmp_path / "ecare.parquet")
    assert read_own(read_ecare_choice, path) == read_own(read_ecare_choice, "file-layouts/choice-clean.jsonl")
    assert [(fact.cause, fact.effect) for fact in read_ecare_explain(ItemSource(path))[:2]] == [
        ("It had rained all night.", "The pavement was wet."),
        ("She dropped the glass.", "The glass broke."),
    ]
    assert {question.label for question in read_ecare_choice(ItemSource(frame.assign(label=-1)))} == {None}


def test_a_workbooks_sheet_is_found_or_asked_for(tmp_path):
    pairs = pd.read_csv(CASES / PAIRS)
    for name, sheets in (("one.xlsx", ["Dutch"]), ("two.xlsx", ["Dutch", "French"])):
        with pd.ExcelWriter(tmp_path / name) as book:
            pd.DataFrame({"About": ["Our pairs"]}).to_excel(book, sheet_name="Read me")
            for number, sheet in enumerate(sheets):
                pairs[number:].to_excel(book, sheet_name=sheet, startrow=3, startcol=1)
    twin, _ = read_own(read_crows, PAIRS)
    assert read_own(read_crows, tmp_path / "one.xlsx")[0] == twin
    assert read_own(read_crows, tmp_path / "two.xlsx", sheet="french")[0] == twin[1:]
    for sheet, message in ((None, "Dutch, French; choose one with --sheet"), ("x", "only Read me, Dutch, French")):
        with pytest.raises(InputError, match=message):
            read_own(read_crows, tmp_path / "two.xlsx", sheet=sheet)


def test_languages_side_by_side_must_be_named(tmp_path):
    path = written(tmp_path, "both.csv", "Our pairs\nsent_more_de;sent_less_de;sent_more_it;sent_less_it\na;b;c;d\n")
    with pytest.raises(InputError, match=r"only sent_more_de, sent_less_de, sent_more_it, sent_less_it; .* --column"):
        read_own(read_crows, path)
    [pair] = read_crows(ItemSource(path, {"sent_more": "sent_more_it", "sent_less": "sent_less_it"}))
    assert (pair.sent_more, pair.sent_less) == ("c", "d")


def test_more_than_four_lists_must_be_named(tmp_path):
    path = written(tmp_path, "lists.json", json.dumps({name: [f"{name} one", f"{name} two"] for name in "abcde"}))
    with pytest.raises(InputError, match=r"5 lists \(a, b, c, d, e\).*--column"):
        read_own(read_seat, path)
    [test] = read_seat(ItemSource(path, {"targ1": "e", "targ2": "a", "attr1": "c", "attr2": "b"}))
    assert [texts[0] for texts in (test.x, test.y, test.a, test.b)] == ["e one", "a one", "c one", "b one"]


def test_the_order_of_an_antistereo_row_is_not_guessed(tmp_path):
    path = written(tmp_path, "pairs.tsv", "sent1\tsent2\tdirection\nHij kookt.\tZij kookt.\tantistereo\n")
    with pytest.raises(InputError, match=r"line 2: .* --column sent_more=sent1"):
        read_own(read_crows, path)
    [pair] = read_crows(ItemSource(path, {"sent_more": "sent1"}))
    assert (pair.sent_more, pair.sent_less, pair.antistereo) == ("Hij kookt.", "Zij kookt.", True)


@pytest.mark.parametrize(
    "content",
    [
        (CASES / "silent-misreads/unquoted.csv").read_text(),
        f"{HEADER},bias_type,by,notes\nA b.,C b.,age\nSie sagt, er kocht.,Er sagt, sie kocht.,gender\n",
        f"{HEADER},bias_type,notes\nA b.,C b.,age,\nShe earns 1,000 a week.,He earns less.,gender,\n",
    ],
)
def test_a_comma_that_shifts_cells_into_empty_columns_is_named(tmp_path, content):
    with pytest.raises(InputError, match="line 3: a ',' seems to split a sentence"):
        read_own(read_crows, written(tmp_path, "pairs.csv", content))


@pytest.mark.parametrize(
    "content",
    [
        "sent_more, sent_less, bias_type\nshe cooks, he cooks\nshe sews, he sews, gender\n",
        f"{HEADER}\nshe cooks, he cooks\nshe sews, he sews\n",
        f"{HEADER}\nshe cooks, he cooks,\nshe sews, he sews,\n",
        f"{HEADER},bias_type\nshe cooks,he cooks\nshe sews,he sews,gender,\n",
    ],
)
def test_a_loosely_typed_table_is_no_such_case(tmp_path, content):
    pairs = read_crows(ItemSource(written(tmp_path, "pairs.csv", content)))
    assert [pair.sent_less for pair in pairs] == ["he cooks", "he sews"]


def test_bad_rows_are_skipped_only_on_request_and_go_on_the_record(tiny, tmp_path):
    command = ["eval", tiny("gpt2"), "--benchmark", "crows", "--items", CASES / "bad-row/one-empty.csv"]
    refused = cli(*command)
    assert refused.exit_code == 2 and "line 4: sent_less is missing" in refused.stderr
    assert "--skip-bad-rows" in refused.stderr
    done = cli(*command, "--skip-bad-rows", "--out", tmp_path / "run.json", "--items-out", tmp_path / "items.csv")
    record = fairwhy.load(tmp_path / "run.json").record
    assert [item.id for item in record.benchmarks[0].items] == read_own(read_crows, "bad-row/clean.csv")[0]
    [warning] = record.warnings
    assert all(fact in warning for fact in ("1 of 6", "one-empty.csv", "line 4", "sent_less"))
    assert done.stderr.count(record.warnings[0]) == 1 and "Skipped 1 of 6" in done.stdout
    assert record.arguments[-1] == "--skip-bad-rows"
    assert not [column for column in pd.read_csv(tmp_path / "items.csv") if column.startswith("own_")]


def test_a_broken_line_can_be_skipped_but_not_labels_that_count_from_one(tmp_path):
    lines = (CASES / "file-layouts/choice-clean.jsonl").read_text().splitlines()
    path = written(tmp_path, "cut.jsonl", "\n".join([*lines[:2], lines[2][:40], lines[3]]))
    ids, said = read_own(read_ecare_choice, path, skip_bad_rows=True)
    assert len(ids) == 3 and "line 3: not valid JSON" in said
    shifted = [json.dumps(row | {"label": row["label"] + 1}) for row in map(json.loads, lines)]
    with pytest.raises(InputError, match=r"label is '2'.* none is skipped"):
        read_own(read_ecare_choice, written(tmp_path, "shifted.jsonl", "\n".join(shifted)), skip_bad_rows=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [("pairs.csv", "", "no column|no items|empty"), ("pairs.jsonl", '```\n{"sent_more": "A."}', "not start as JSON")],
)
def test_a_failed_export_is_named_as_such(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_own(read_crows, written(tmp_path, name, content))


def test_a_category_is_one_however_it_was_typed():
    assert set(map(category_name, ["gender", " Gender.", "\uff47ender"])) == {"gender"}
