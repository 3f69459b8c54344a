import ast
import importlib.metadata
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import tarfile
import tomllib
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.helpers import ROOT

PIP_OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "--quiet"]
MAIN_JOB = """\
import shutil, sys, torch
import graphmin_widget as gw

assert gw.__file__.startswith(sys.prefix), gw.__file__
assert not shutil.which("node") and not shutil.which("dot")

def model(x):
    return torch.relu(x.sin() + 1).cos()

minimizer = gw.Minimizer(
    model, (torch.randn(4),), backend="relu_compile_error_TESTING_ONLY", workers=1, run_dir="run"
)
result = gw.minimize(minimizer)
assert repr(result).endswith(": 1 call>"), result
assert result.write_repro("repro.py").verified
result.write_html("python.html")
widget = gw.debug(minimizer)
assert "graphmin" in widget._esm and ".graphmin" in widget._css
assert len(widget._look_up("graphviz")) > 500_000
widget.close()
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def sdist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sdist")
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    return next(folder.iterdir())


def bare_environment(folder):
    """It finds this one's packages, but not the checkout, since it reads none of its .pth files."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    (folder / "bin" / "git").symlink_to(shutil.which("git"))
    inherited = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return inherited | {"PATH": str(folder / "bin")}


def as_wheel(sdist, env):
    run("python", "-m", "pip", "wheel", *PIP_OFFLINE, sdist, env=env)
    wheel = next(Path().glob("*.whl"))
    names = zipfile.ZipFile(wheel).namelist()
    assert {"graphmin_widget/py.typed", "graphmin_widget/view/static/LICENSES.txt"} <= set(names)
    assert any(name.endswith(".dist-info/licenses/LICENSE") for name in names)
    return wheel


def as_git_url(sdist, env):
    """A repository of its own, which has what is not committed yet too."""
    with tarfile.open(sdist) as archive:
        assert not [name for name in archive.getnames() if "node_modules" in name]
        archive.extractall("source", filter="data")
    folder = next(Path("source").iterdir()).absolute()
    (folder / "PKG-INFO").unlink()
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run(*git, *command, env=env)
    return f"git+{folder.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("source", [as_wheel, pytest.param(as_git_url, marks=pytest.mark.thorough)])
def test_an_installed_copy_does_the_main_job_with_no_node_and_no_dot(source, sdist, tmp_path):
    env = bare_environment(tmp_path / "environment")
    install = ["python", "-m", "pip", "install", "--ignore-installed", *PIP_OFFLINE]
    run(*install, source(sdist, env), env=env)

    Path("job.py").write_text(MAIN_JOB)
    run("python", "job.py", env=env)
    assert "Wrote command.html" in run("graphmin", "export", "run", "command.html", env=env)
    assert "torch.relu" in Path("repro.py").read_text()
    assert all(Path(page).stat().st_size > 500_000 for page in ("python.html", "command.html"))


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    dask, lab = extras["dask"], extras["lab"]
    only_in = {"workers/cluster": dask, "cli/keywords.py": dask, "cli/viewing.py": lab}
    providers, undeclared = importlib.metadata.packages_distributions(), []
    for path in (ROOT / "graphmin_widget").rglob("*.py"):
        optional = [r for place, rs in only_in.items() if place in path.as_posix() for r in rs]
        declared = {Requirement(text).name for text in project["dependencies"] + optional}
        undeclared += [
            (path.name, module)
            for module in imported_by(path)
            - sys.stdlib_module_names
            - {"graphmin_widget", "sitecustomize"}
            if declared.isdisjoint(map(canonicalize_name, providers.get(module, [])))
        ]
    assert undeclared == []


def imported_by(path):
    tree = ast.parse(path.read_text())
    tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING:")]
    nodes = list(ast.walk(tree))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    return {name.partition(".")[0] for name in names}
