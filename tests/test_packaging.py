"""The sdist of a cluttered checkout, the wheel that it builds, and what they declare."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
import zipfile
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from m3lake import LakeError
from m3lake.core.extras import install_command, require_extra

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
FOLDERS = (".ci", "data_specs", "docs", "m3lake", "notebooks", "tests", "tools")
FILES = (".gitignore", "README.md", "noxfile.py", "pyproject.toml")
CLUTTER = (
    ".venv/pyvenv.cfg",
    "m3lake-demo/quotes/a.parquet",
    "m3lake/__pycache__/lake.pyc",
    "notebooks/.ipynb_checkpoints/1-tour-checkpoint.ipynb",
    "notebooks/lakes/demo/quotes/a.parquet",
    "notes.txt",
    "ticks/quotes/a.parquet",
)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__", "lakes", ".ipynb_*"))
    for name in FILES:
        shutil.copy(ROOT / name, folder)
    for name in CLUTTER:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return folder


@pytest.fixture(scope="module")
def dist(checkout, tmp_path_factory):
    """`build` makes the sdist, and then the wheel from that."""
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", "--outdir", folder], cwd=checkout, check=True)
    return folder


@pytest.fixture(scope="module")
def installed(dist, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with zipfile.ZipFile(next(dist.glob("*-py3-none-any.whl"))) as wheel:
        wheel.extractall(folder)
    return folder


def test_the_sdist_holds_the_project_and_no_clutter(checkout, dist):
    with tarfile.open(next(dist.glob("*.tar.gz"))) as sdist:
        names = {name.partition("/")[2] for name in sdist.getnames()}
    assert names == (files_in(checkout) - set(CLUTTER)) | {"PKG-INFO"}


def test_the_wheel_holds_the_package_and_its_data(checkout, installed):
    specs = {f"data_specs/{name}" for name in files_in(checkout / "data_specs")}
    inside = files_in(installed / "m3lake")
    assert inside == (files_in(checkout / "m3lake") - {"__pycache__/lake.pyc"}) | specs
    assert {"py.typed", "data_specs/tables.toml", "views/desk/web/page.html", "engines/duckdb/nbbo.sql"} <= inside
    (metadata,) = {path for path in installed.iterdir() if path.name != "m3lake"}
    assert "m3lake = m3lake.cli.main:main" in (metadata / "entry_points.txt").read_text(encoding="utf-8")


def test_the_wheel_works_away_from_the_checkout_and_without_extras(installed, tmp_path):
    program = f"""
import sys
from importlib.machinery import PathFinder

find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *more: None if name in {optional_modules()} else find(name, *more)
import m3lake
from m3lake.core.specs import SPECS_FOLDER

lake = m3lake.generate("ticks", "tiny", days=1)
print(SPECS_FOLDER, lake.high_bid("AAA", engine="duckdb").equals(lake.high_bid("AAA")), m3lake.bench.run.__name__)
try:
    m3lake.views.use_chart_style()
except m3lake.LakeError as error:
    print(error)
"""
    environment = os.environ | {"PYTHONPATH": str(installed)}
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=environment, text=True)
    assert printed.splitlines() == [
        f"{installed / 'm3lake' / 'data_specs'} True run",
        f"Drawing a chart needs the extra 'charts'. Install it with: {install_command('vl_convert')}",
    ]


def test_every_dependency_has_a_lower_bound():
    declared = [
        each for listed in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values()) for each in listed
    ]
    assert [each for each in declared if ">=" not in each and not each.startswith("m3lake[")] == []


def packages_of(extra):
    return {each.partition(">=")[0] for each in PROJECT["optional-dependencies"][extra]}


def extras_asked_for():
    source = "\n".join(path.read_text(encoding="utf-8") for path in (ROOT / "m3lake").rglob("*.py"))
    return set(re.findall(r'(?:require|missing)_extra\(\s*"(\w+)",\s*"(\w+)"', source))


def optional_modules():
    return {module for _, module in extras_asked_for()} | {"pandas", "IPython"}


def test_each_install_command_names_a_package_of_its_extra_that_gives_the_module():
    asked_for, providers = extras_asked_for(), packages_distributions()
    assert {"browser", "charts", "databento", "views"} <= {extra for extra, _ in asked_for}
    for extra, module in asked_for:
        *pip, package = shlex.split(install_command(module))
        assert pip == [sys.executable, "-m", "pip", "install"]
        assert package in packages_of(extra)
        assert package in [name.replace("_", "-") for name in providers[module]]


def test_the_install_command_survives_a_space_in_the_path(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my envs/bin/python")
    with pytest.raises(LakeError, match="with: '/my envs/bin/python' -m pip install absent"):
        require_extra("views", "absent", "The page")
