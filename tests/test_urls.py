"""A URL that cannot be used is refused before any request, and nothing is made."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import m3lake
from m3lake import LakeError, bench
from m3lake.cli.main import main
from m3lake.store import urls
from tests.frames import trades

URL, OTHER_URL = "s3://ticks/new", "ftp://ticks/new"
CALLS = {
    "create": lambda lake, url: m3lake.create(url),
    "open": lambda lake, url: m3lake.open(url),
    "generate": lambda lake, url: m3lake.generate(url, "tiny"),
    "Volume": lambda lake, url: m3lake.Volume(url, tier="cold"),
    "create's volumes": lambda lake, url: m3lake.create("new", volumes=["local", url]),
    "generate's volumes": lambda lake, url: m3lake.generate("new", "tiny", volumes=url),
    "rebalance": lambda lake, url: lake.rebalance([lake.path, "local", url]),
    "attach": lambda lake, url: lake.attach(url),
    "import_files": lambda lake, url: lake.import_files(iter(["ticks.csv", url])),
    "bench.load": lambda lake, url: bench.load(url),
    "bench.compare": lambda lake, url: bench.compare(url, url),
}


class CloudPath:
    def __str__(self):
        return URL

    def __fspath__(self):
        return "local-cache"


@pytest.fixture
def lake(empty_lake, tmp_path, monkeypatch):
    """Fails the test if anything but a lock file is made, or a bucket is asked."""

    def entries():
        return {path for path in tmp_path.rglob("*") if path.suffix != ".lock"}

    monkeypatch.setattr(urls, "bucket_at", lambda *arguments: pytest.fail("It was about to make a request."))
    monkeypatch.chdir(tmp_path)
    trades().write_csv("ticks.csv")
    before = entries()
    yield empty_lake
    assert entries() == before


@pytest.mark.parametrize("url", [OTHER_URL, Path(URL)])
@pytest.mark.parametrize("call", CALLS)
def test_every_call_refuses_another_scheme_and_a_url_that_pathlib_has_mangled(lake, call, url):
    with pytest.raises(LakeError, match=r"'\w+://?ticks/new' is a URL that cannot be used"):
        CALLS[call](lake, url)


@pytest.mark.parametrize("call", ["bench.load", "bench.compare"])
def test_reports_are_local(lake, call):
    with pytest.raises(LakeError, match="is a URL that cannot be used"):
        CALLS[call](lake, URL)


@pytest.mark.parametrize(
    "url", ["abfss://c@a/x", "file:///ticks", "git+ssh://h/x", "cache::s3://b", Path("s3://"), CloudPath()]
)
def test_any_scheme_counts(lake, url):
    with pytest.raises(LakeError, match="is a URL"):
        m3lake.create(url)


@pytest.mark.parametrize(
    "url", ["s3://me:hunter2@ticks/a", "az://ticks/a?sig=hunter2", "https://me:hunter2@host/a", "ftp://h/a?key=hunter2"]
)
def test_a_secret_in_a_url_is_refused_and_not_shown(lake, url):
    with pytest.raises(LakeError, match="URL") as refusal:
        m3lake.open(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("given", "same_as"), [("S3://b/a/", "s3://b/a"), (" gs://b", "gs://b"), ("az://b//a/./c/../d", "az://b/a/d")]
)
def test_a_url_has_one_spelling(lake, given, same_as):
    assert m3lake.Volume(given).path == same_as
    assert m3lake.Volume(given) == m3lake.Volume(same_as)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: m3lake.open("s3://"), "not a URL of the form"),
        (lambda: m3lake.Volume(URL, host="ant"), "Leave out host="),
        (lambda: m3lake.create(URL, volumes="local"), "its volumes must be too"),
        (lambda: m3lake.create(URL, volumes=[URL, f"{URL}/inner"]), "overlap"),
        (lambda: m3lake.open(URL, storage_options="hunter2"), "^storage_options is not a dict"),
        (lambda: m3lake.open(URL, storage_options={"client_kwargs": {}}), "a dict for 'client_kwargs'"),
        (lambda: m3lake.open(URL, cache=("here", "lots")), "the size 'lots'"),
        (lambda: m3lake.open(URL, cache=("here", -1)), "the size -1"),
        (lambda: m3lake.open(URL, cache=10**9), "must be a local folder"),
        (lambda: m3lake.open(URL, cache=URL), "must be a local folder"),
    ],
)
def test_bad_arguments_are_named(lake, call, message):
    with pytest.raises(LakeError, match=message):
        call()


@pytest.mark.parametrize(
    "command",
    [
        f"demo {URL}",
        f"demo new --save {URL}",
        f"generate {OTHER_URL} --dry-run",
        f"generate new --volume {OTHER_URL}",
        f"generate new --host-volume ant {URL}",
        f"import {OTHER_URL} ticks.csv",
        f"import new/deep/lake ticks.csv {OTHER_URL}",
        f"info {OTHER_URL}",
        f"rebalance lake --cold {OTHER_URL}",
        f"attach lake {OTHER_URL}",
        f"bench lake --save {URL}",
        f"compare {URL} {URL}",
        f"live {URL} --simulate",
    ],
)
def test_every_command_refuses_a_url_that_it_cannot_use(lake, command):
    result = CliRunner().invoke(main, command.split())
    assert result.exit_code == 1
    assert result.output.startswith("Error: '") and "is a URL" in result.output


@pytest.mark.parametrize("name", ["run:1", "10:30/ticks", "./s3:/ticks", "old/s3:/ticks"])
def test_a_colon_alone_makes_no_url(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    assert m3lake.create(name).path == tmp_path / name


def test_ticks_in_a_folder_named_like_a_scheme_can_be_moved_out(tmp_path):
    m3lake.create(tmp_path / "lake", volumes=tmp_path / "lake/s3:/ticks").append("trades", trades())
    lake = m3lake.open(tmp_path / "lake")
    lake.rebalance(tmp_path / "drive")
    shutil.rmtree(tmp_path / "lake/s3:")
    assert lake.trades()["price"].to_list() == [10]
