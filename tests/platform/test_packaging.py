"""Builds and installs the project as a user would, away from the checkout. Needs the package index."""

import re
import shutil
import subprocess
import sys
import zipfile

import httpx
import pytest

from tests.support.processes import ROOT, Process, clean_env, wait_for

UV = [sys.executable, "-m", "uv", "--quiet"]
SERVER_FOLDERS = ("agents/", "console/", "ledger/", "static/", "templates/")

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd, check=True):
    done = subprocess.run(command, cwd=cwd, env=clean_env(), capture_output=True, text=True)
    assert not check or done.returncode == 0, done.stderr
    return done


def kept_files(folder):
    names = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=folder).stdout.split("\0")
    return [name for name in names if (folder / name).is_file()]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree as it is, with secrets lying about as they would be."""
    if not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("This is not a git checkout")
    copy = tmp_path_factory.mktemp("source")
    for name in kept_files(ROOT):
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, copy / name)
    for name in (".env", "console/.env", "sdk/brakeline/.env"):
        (copy / name).write_text("BRAKELINE_SECRET_KEY=private")
    author = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), (*author, "commit", "--message", "Everything")):
        run("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def wheel(source):
    run(*UV, "build", "--wheel", cwd=source)
    return next(source.glob("dist/*.whl"))


def install(folder, requirement):
    run(*UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    run(*UV, "pip", "install", "--python", "venv", "--constraint", ROOT / "constraints.txt", requirement, cwd=folder)
    return folder / "venv/bin"


def test_the_wheel_holds_the_sdk_and_the_server_under_one_name_and_nothing_else(source, wheel):
    files = kept_files(source)
    expected = {name.removeprefix("sdk/") for name in files if name.startswith("sdk/brakeline/")}
    expected |= {f"brakeline/_server/{name}" for name in files if name.startswith(SERVER_FOLDERS)}
    with zipfile.ZipFile(wheel) as archive:
        assert {name for name in archive.namelist() if ".dist-info/" not in name} == expected


def test_the_plain_install_is_the_sdk_alone(wheel, tmp_path):
    programs = install(tmp_path, wheel)
    code = (
        "import brakeline, importlib.util as util; brakeline.Client;"
        "print([name for name in ('django', 'agents', 'console', 'ledger') if util.find_spec(name)])"
    )
    assert run(programs / "python", "-c", code, cwd=tmp_path).stdout == "[]\n"
    assert "[server] extra" in run(programs / "brakeline", "serve", cwd=tmp_path, check=False).stderr


def test_pytest_finds_the_test_kit_in_a_plain_install(wheel, tmp_path):
    programs = install(tmp_path, wheel)
    run(*UV, "pip", "install", "--python", "venv", "--constraint", ROOT / "constraints.txt", "pytest", cwd=tmp_path)
    shutil.copy(ROOT / "tests/kit/user_agents.py", tmp_path)
    test = "from user_agents import patient\ndef test_it(brakeline_trap): brakeline_trap.run(patient).assert_passed()"
    (tmp_path / "test_it.py").write_text(test)
    assert int(re.search(r"(\d+) passed", run(programs / "pytest", cwd=tmp_path).stdout)[1]) >= 20


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(origin, source, wheel, tmp_path):
    address = wheel.as_uri() if origin == "wheel" else f"git+{source.as_uri()}"
    programs = install(tmp_path, f"brakeline[server] @ {address}")
    # The demo must ignore the settings of a real installation.
    env = clean_env(BRAKELINE_DATA_DIR=tmp_path / "data", BRAKELINE_DATABASE_URL="not for the demo")
    demo = Process([programs / "brakeline", "demo", "--port", 0], tmp_path / "log", env=env, cwd=tmp_path).start()
    try:
        link = wait_for(lambda: demo.ready_or_fail() and re.search(r"(http://\S+)(/welcome/\S+)", demo.log), 180)
        with httpx.Client(base_url=link[1], follow_redirects=True, timeout=60, trust_env=False) as browser:
            assert "Sign out" in browser.get(link[2]).text
            wait_for(lambda: re.search(r'href="/sessions/\d+', browser.get("/").text), 120)
            assert browser.get("/static/css/base.css").status_code == 200
    finally:
        demo.stop()
    assert "Traceback" not in demo.log
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["demo"]
