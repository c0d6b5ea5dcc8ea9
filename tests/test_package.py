import shutil
import subprocess
import sys
import sysconfig
import zipfile

import httpx
import pytest

from support.commands import ROOT, Repo, rms_norm_with, serving, write_target

FOLDERS = ("cli", "core", "dashboards", "kernels", "migrations", "runners", "service")


@pytest.fixture
def copy(tmp_path):
    repo = Repo(tmp_path / "source")
    for name in FOLDERS:
        shutil.copytree(ROOT / name, repo.folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, repo.folder)
    repo.commit()
    return repo


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_package_works_outside_the_checkout(source, copy, tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    wanted = f"git+file://{copy.folder}"
    if source == "wheel":
        files = {f"normwatch/{name}" for name in copy.git("ls-files").split() if "/" in name}
        subprocess.run([*pip, "wheel", "--no-deps", "-w", tmp_path, copy.folder], check=True)
        [wanted] = tmp_path.glob("*.whl")
        with zipfile.ZipFile(wanted) as wheel:
            assert {name for name in wheel.namelist() if ".dist-info/" not in name} == files
    environment = tmp_path / "env"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", environment], check=True)
    subprocess.run([*pip, "--python", environment / "bin/python", "install", "--no-deps", wanted], check=True)
    shutil.rmtree(copy.folder)
    # This gives it the dependencies. The editable install's hook is not run from a folder added this way.
    [packages] = (environment / "lib").glob("*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))

    def run(*arguments):
        return subprocess.run(arguments, cwd=work.folder, capture_output=True, text=True)

    program, work = environment / "bin/normwatch", Repo(tmp_path / "work")
    assert run(environment / "bin/python", "-c", "import normwatch.kernels as k; print(k.__file__)").stdout.startswith(
        str(packages)
    )
    assert "No module named 'kernels'" in run(environment / "bin/python", "-c", "import kernels").stderr
    work.commit()
    assert "6 cases run" in run(program, "run", "--select", "name=rms_norm,shape=5x7").stdout
    assert run(program, "project", "set", "work", "--public").returncode == 0
    with serving(program=[program], cwd=work.folder) as (address, _):
        assert [httpx.get(address + path).status_code for path in ("/projects/work", "/static/charts.js")] == [200, 200]


def blocking(modules, *arguments):
    code = f"import sys; sys.modules.update(dict.fromkeys({modules!r})); from normwatch.cli.main import main; main()"
    return [sys.executable, "-c", code, *arguments]


def test_a_gpu_host_measures_and_uploads_without_the_servers_packages_and_the_server_without_cupy(
    tmp_path, monkeypatch
):
    repo = Repo(tmp_path)
    write_target(tmp_path, rms_norm_with())
    repo.commit()
    server = blocking(["cupy", "normwatch.kernels", "normwatch.runners"])
    token = subprocess.check_output([*server, "token", "create", "--project", "mine"], text=True).strip()
    with serving(program=server) as (address, _):
        monkeypatch.setenv("NORMWATCH_SERVER", address)
        monkeypatch.setenv("NORMWATCH_TOKEN", token)
        host = blocking(
            ["fastapi", "sqlalchemy", "alembic", "uvicorn", "plotly", "jinja2"], "run", "--select", "shape=1x5"
        )
        assert "1 case run" in subprocess.run(host, cwd=tmp_path, capture_output=True, text=True).stdout


def test_help_loads_nothing_heavy():
    assert b"demo" in subprocess.check_output(blocking(["numpy", "pydantic", "sqlalchemy", "httpx"], "--help"))


@pytest.mark.parametrize(("absent", "named"), [("python3", "python3"), ("git", "git"), ("c++", "a C++ compiler")])
def test_a_missing_prerequisite_is_named_in_one_line(absent, named, tmp_path):
    for name in {"python3", "git", "c++"} - {absent}:
        (tmp_path / name).symlink_to(sys.executable)
    done = subprocess.run([ROOT / "scripts/prerequisites"], env={"PATH": str(tmp_path)}, capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith(f"missing prerequisite: {named}")
    assert len(done.stderr.splitlines()) == 1
