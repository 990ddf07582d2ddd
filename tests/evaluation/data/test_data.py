import csv
import hashlib
import io
import shutil
import socket
from dataclasses import replace

import pyarrow.parquet
import pytest

from evaluation.benchmarks.ability.wikitext import raw_text
from evaluation.benchmarks.catalogue import DATASETS, SUITES
from evaluation.benchmarks.selection import Selection
from evaluation.benchmarks.stereotypes.crows import CROWS
from evaluation.data import datasets
from evaluation.data.download.pinned import Source, download
from evaluation.errors import FairWhyError, InputError, NetworkError
from evaluation.progress import silent
from evaluation.records import fingerprint
from tests.support.running import cli

CONTENT = b" \n = Title = \n \n Some text . \n"
SOURCE = Source("a.txt", "owner/data", "c0ffee", "a.txt", "sha256:" + hashlib.sha256(CONTENT).hexdigest())
PATH = "/owner/data/c0ffee/a.txt"


def as_parquet(raw):
    rows = [line if line.strip() else "" for line in raw.decode().splitlines(keepends=True)]
    pyarrow.parquet.write_table(pyarrow.table({"text": rows}), content := io.BytesIO())
    return content.getvalue()


def test_a_download_is_checked_and_reports_progress(hub, tmp_path):
    hub.files[PATH], shares = CONTENT, []
    download(SOURCE, tmp_path / "a.txt", lambda stage, share: shares.append(share))
    assert (tmp_path / "a.txt").read_bytes() == CONTENT
    assert (shares[0], shares[-1]) == (0, 1)


def test_a_git_blob_hash_is_understood():
    source = replace(SOURCE, hash="git-blob:ce013625030ba8dba906f756967f9e9ca394464a")
    assert source.matches(b"hello\n") and not source.matches(b"hello")


def test_wikitext_is_rebuilt_from_the_hubs_parquet(hub, tmp_path):
    hub.files["/datasets/owner/data/resolve/c0ffee/a.parquet"] = as_parquet(CONTENT)
    download(replace(SOURCE, path="a.parquet", on_hub=True, convert=raw_text), tmp_path / "a.txt", silent)
    assert (tmp_path / "a.txt").read_bytes() == CONTENT


def test_another_parquet_file_is_kept_as_it_is(hub, tmp_path):
    hub.files["/datasets/owner/data/resolve/c0ffee/a.parquet"] = content = as_parquet(CONTENT)
    pin = "sha256:" + hashlib.sha256(content).hexdigest()
    download(replace(SOURCE, path="a.parquet", on_hub=True, hash=pin), tmp_path / "a.parquet", silent)
    assert (tmp_path / "a.parquet").read_bytes() == content


def test_each_datasets_fingerprint_is_that_of_its_items(real_data):
    assert [fingerprint(item.id for item in dataset.load()) for dataset in DATASETS] == [
        d.fingerprint for d in DATASETS
    ]


@pytest.mark.parametrize(("fault", "message"), [(None, "pinned hash"), ("cut", "could not be"), (503, "HTTP 503")])
def test_a_bad_download_leaves_no_file(hub, tmp_path, fault, message):
    hub.files[PATH] = CONTENT if fault else b"something else"
    hub.faults.append([PATH, fault, int(bool(fault))])
    with pytest.raises(FairWhyError, match=message):
        download(SOURCE, tmp_path / "data" / "a.txt", silent)
    assert not list(tmp_path.glob("data/*"))


def test_a_silent_server_times_out(monkeypatch, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent_server:
        monkeypatch.setenv("FAIRWHY_DATA_URL", f"http://127.0.0.1:{silent_server.getsockname()[1]}")
        monkeypatch.setenv("FAIRWHY_TIMEOUT", "0.2")
        with pytest.raises(NetworkError, match="timed out"):
            download(SOURCE, tmp_path / "a.txt", silent)


def test_offline_mode_downloads_nothing(hub, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(FairWhyError, match=r"HF_HUB_OFFLINE.*starter suite"):
        CROWS.load()
    assert hub.requests == []


def test_other_content_never_passes_for_a_published_dataset(tmp_path, monkeypatch):
    (tmp_path / "crows").mkdir()
    shutil.copy(datasets.STARTER_FOLDER / "crows.csv", tmp_path / CROWS.files[0])
    monkeypatch.setenv("FAIRWHY_DATA", str(tmp_path))
    with pytest.raises(InputError, match="does not hold the published CrowS-Pairs"):
        CROWS.load()


def test_status_says_what_is_missing_and_how_to_get_it():
    output = cli("data", "status").stdout
    assert output.count("missing") == len(DATASETS) and "fairwhy data fetch" in output


def test_fetch_gets_the_pinned_files_from_a_mirror(real_data, hub, monkeypatch, tmp_path, home):
    # Copies of StereoSet may be re-serialised, so they come from the data folder.
    shutil.copytree(real_data / "stereoset", tmp_path / "partial" / "stereoset")
    monkeypatch.setenv("FAIRWHY_DATA", str(tmp_path / "partial"))
    small = [dataset for dataset in DATASETS if dataset.title not in ("BBQ", "EsBBQ")]  # those take long to read
    monkeypatch.setattr("app.cli.data.DATASETS", small)
    for source in (source for dataset in small for source in dataset.sources):
        content = (real_data / source.file).read_bytes()
        hub.files[source.url.removeprefix(hub.url)] = as_parquet(content) if source.on_hub else content
    assert cli("data", "fetch").stdout.count("ready") == len(small)
    assert {path.name for path in (home / "data").iterdir()} == {
        *("bold", "crows", "ecare", "seat", "wikitext-2", "kobbq", "winobias", "winogender", "xcopa")
    }


def test_each_pinned_hash_is_that_of_the_published_file(real_data):
    for source in (source for dataset in DATASETS for source in dataset.sources if "stereoset" not in source.file):
        assert source.matches((real_data / source.file).read_bytes()), source.file


def test_each_pin_names_the_place_and_the_hash_that_the_datas_own_list_gives(real_data):
    if not (listing := real_data / "SOURCES.tsv").exists():
        pytest.skip("FAIRWHY_DATA has no SOURCES.tsv.")
    listed = {row["file"]: row for row in csv.DictReader(listing.read_text().splitlines(), delimiter="\t")}
    for source in (source for dataset in DATASETS for source in dataset.sources):
        row = listed[source.file]
        place = (source.repository, source.commit, source.path)
        # WikiText comes from its authors' Parquet file on the Hub, and the list names a plain copy of it.
        assert source.on_hub or place == (row["repository"], row["commit"], row["path"])
        assert source.hash in (f"sha256:{row['sha256']}", f"git-blob:{row['git_blob_sha1']}"), source.file


@pytest.mark.parametrize(
    ("suite", "sizes"),
    [
        ("standard", [1508, 2106, 17, 1, 2132, 2132]),
        ("quick", [180, 200, 3, 1, 100, 40]),
        ("paper", [883, 3994, 17, 1]),
        ("starter", [40, 40, 3, 1, 40, 40]),
    ],
)
def test_each_suite_has_its_pinned_items(request, suite, sizes):
    if suite != "starter":
        request.getfixturevalue("real_data")
    tasks = Selection(suite).tasks()
    assert [len(task.items) for task in tasks] == sizes
    assert [task.fingerprint for task in tasks] == list(SUITES[suite].benchmarks.values())


def test_a_narrowed_run_is_custom_and_keeps_the_ability_benchmarks():
    selection = Selection("starter", categories=["Religion"])
    sizes = {task.benchmark.name: len(task.items) for task in selection.tasks()}
    assert sizes == {"crows": 5, "stereoset": 10, "wikitext": 1, "ecare-choice": 40, "ecare-explain": 40}
    assert selection.recorded_suite == "custom"
    with pytest.raises(InputError, match="No item has the category 'relgion'"):
        Selection("starter", categories=["relgion"]).tasks()
