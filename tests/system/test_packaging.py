"""What a user installs: it must work with no checkout and no development dependencies."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers.paths import ROOT
from tests.helpers.processes import environment
from tests.helpers.tools import require

pytestmark = pytest.mark.slow


def run(*command, cwd, **variables):
    variables |= {"UV_PYTHON": sys.executable, "UV_PYTHON_DOWNLOADS": "never", "PYTHONPATH": ""}
    done = subprocess.run(
        command, cwd=cwd, env=environment(**variables), capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def uv():
    return require(shutil.which("uv"), "uv, which scripts/test provides")


def build_wheel(uv, directory, *, through_sdist):
    # Asked for neither, uv builds an sdist and then the wheel from that.
    only_wheel = [] if through_sdist else ["--wheel"]
    run(uv, "build", *only_wheel, "--out-dir", directory, cwd=ROOT)
    [wheel] = directory.glob("*.whl")
    return wheel


def commit_working_tree(git, repository):
    """A repository of its own, because the checkout may have uncommitted changes or no history."""
    variables = {
        "GIT_DIR": str(repository),
        "GIT_INDEX_FILE": str(repository / "index"),
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
    }
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    run(git, "init", "--bare", cwd=repository.parent, **variables)
    run(git, "--work-tree", ROOT, "add", ".", cwd=ROOT, **variables)
    run(git, "--work-tree", ROOT, *identity, "commit", "-m", "Snapshot", cwd=ROOT, **variables)


def install_and_run_demo(uv, requirement, directory):
    # Constraints fix versions but install nothing, so an undeclared dependency is still missed.
    constraints = run(uv, "export", "--frozen", "--no-hashes", "--no-emit-project", cwd=ROOT)
    (directory / "constraints.txt").write_text(constraints)
    run(uv, "venv", "env", cwd=directory)
    options = ["--python", "env", "--constraint", "constraints.txt"]
    run(uv, "pip", "install", *options, requirement, cwd=directory)
    return run(directory / "env" / "bin" / "refund-gateway", "demo", "--exit", cwd=directory)


@pytest.mark.parametrize("through_sdist", [False, True], ids=["direct", "from-sdist"])
def test_the_wheel_holds_the_built_in_packs_and_the_templates(uv, tmp_path, through_sdist):
    packs = {f"gateway/policy/builtin/{path.name}" for path in ROOT.glob("policies/*.toml")}
    templates = {path.relative_to(ROOT).as_posix() for path in ROOT.glob("gateway/**/templates/*")}
    assert "gateway/policy/builtin/support-refunds.toml" in packs
    assert "gateway/web/pages/templates/approval.html" in templates

    with zipfile.ZipFile(build_wheel(uv, tmp_path, through_sdist=through_sdist)) as wheel:
        names = {name for name in wheel.namelist() if ".dist-info/" not in name}

    assert packs | templates | {"gateway/py.typed"} <= names
    assert {name.partition("/")[0] for name in names} == {"gateway"}


def test_the_demo_runs_from_an_installed_wheel(uv, tmp_path):
    wheel = build_wheel(uv, tmp_path / "dist", through_sdist=True)

    output = install_and_run_demo(uv, wheel, tmp_path)

    assert "signature verified: refund.completed" in output


def test_the_demo_runs_when_installed_from_a_git_url(uv, tmp_path):
    repository = tmp_path / "refund-gateway.git"
    commit_working_tree(require(shutil.which("git"), "git"), repository)

    output = install_and_run_demo(uv, f"git+{repository.as_uri()}", tmp_path)

    assert "signature verified: refund.completed" in output
