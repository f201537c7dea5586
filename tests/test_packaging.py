"""The built wheel, installed without a network and run outside the checkout, in a bot's folder."""

import ast
import json
import os
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest

from contracts.extras import EXTRAS, install_command
from tests.cli.test_demo import running_demo
from tests.harness import batch, sell

CHECKOUT = Path(__file__).parent.parent
NO_CHECKOUT = {"PYTHONPATH": ""}
BOT = """
import sys
import ordergate

print(ordergate.__file__)
print(ordergate.check(sys.argv[1]).verdicts[0].reason)
import portfolio
print(portfolio.OWNER)
"""


def run(*argv, cwd, status=0, stdin=None):
    done = subprocess.run(argv, cwd=cwd, env=os.environ | NO_CHECKOUT, input=stdin, capture_output=True, timeout=120)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout.decode()


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The `bin` folder of a new environment that holds the wheel."""
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=CHECKOUT)
    (wheel,) = folder.glob("*.whl")
    venv.create(folder / "env", symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", folder / "env/bin/python")
    run(*pip, "install", "--no-index", "--no-deps", "--no-compile", wheel, cwd=folder)
    # Lends the dependencies. Python skips the .pth files of a folder added this way, so the checkout stays unseen.
    (site_packages,) = folder.glob("env/lib/*/site-packages")
    (site_packages / "dependencies.pth").write_text(str(Path(pytest.__file__).parent.parent))
    return folder / "env/bin"


@pytest.fixture
def bot_folder(tmp_path):
    (tmp_path / "portfolio.py").write_text("OWNER = 'the bot'\n")
    (tmp_path / "bot.py").write_text(BOT)
    return tmp_path


def test_check_works_beside_a_bots_own_portfolio_module(installed, bot_folder):
    printed = run(installed / "python", "bot.py", batch(sell("GLD", pct=0)), cwd=bot_folder)
    origin, reason, owner = printed.splitlines()
    assert Path(origin).is_relative_to(installed.parent)
    assert (reason, owner) == ("pct 0 outside (0, 100] on sell", "the bot")


def run_bot(installed, folder, code):
    (folder / "bot.py").write_text(code)
    argv = (installed / "python", folder / "bot.py")
    return subprocess.run(argv, env=os.environ | NO_CHECKOUT, capture_output=True, text=True, timeout=60)


def write(path, text="OWNER = 'the bot'"):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


@pytest.mark.parametrize("imports", ["{name}, {ours}", "{ours}, {name}"])
@pytest.mark.parametrize("file", ["{name}.py", "{name}/__init__.py"])
@pytest.mark.parametrize(
    ("name", "ours"), [("gateway", "ordergate"), ("contracts", "ordergate"), ("executors", "ordergate.executor")]
)
def test_a_bots_module_that_hides_ours_is_named_with_the_fix(installed, tmp_path, name, ours, file, imports):
    path = Path(file.format(name=name))
    write(tmp_path / path)
    done = run_bot(installed, tmp_path, f"import {imports.format(name=name, ours=ours)}")
    error = done.stderr.splitlines()[-1]
    assert error.startswith(f"ImportError: {tmp_path / path.parts[0]} has the same name") and "rename it" in error


@pytest.mark.parametrize("name", ["gateway", "contracts"])
def test_a_folder_that_ours_hides_is_named_only_if_it_holds_python(installed, tmp_path, name):
    write(tmp_path / name / "Token.sol")
    done = run_bot(installed, tmp_path, "import ordergate")
    assert (done.returncode, done.stderr) == (0, "")
    write(tmp_path / name / "deploy.py")
    done = run_bot(installed, tmp_path, "import ordergate")
    assert done.returncode == 0 and f"{tmp_path / name} cannot be imported" in done.stderr


def test_the_install_commands_name_each_extras_requirement_and_run_anywhere(tmp_path):
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert {extra: [requirement] for extra, requirement in EXTRAS.items()} == declared
    printed = run("sh", "-c", f"{install_command('postgres')} --no-index", cwd=tmp_path)
    assert "already satisfied: asyncpg" in printed


def test_the_command_checks_a_response(installed, bot_folder):
    argv = (installed / "ordergate", "check", "-", "--json")
    printed = run(*argv, cwd=bot_folder, status=1, stdin=batch(sell("GLD", pct=0)))
    assert json.loads(printed)["verdicts"][0]["code"] == "pct_out_of_range"


@pytest.mark.parametrize("command", ["ordergate", "python -m ordergate"])
def test_the_demo_runs(installed, bot_folder, command):
    program, *arguments = command.split()
    options = "--port", "0", "--history", "1"
    with running_demo(bot_folder, *options, command=(installed / program, *arguments), env=NO_CHECKOUT) as demo:
        assert "pct 0 outside (0, 100] on sell" in demo.shown
        assert "30 at 500: filled" in demo.shown


def hidden_types(body):
    fields = [it for it in body if isinstance(it, ast.AnnAssign) and isinstance(it.target, ast.Name)]
    members = {it.target.id for it in fields} | {it.name for it in body if isinstance(it, ast.FunctionDef)}
    return members & {it.id for field in fields for it in ast.walk(field.annotation) if isinstance(it, ast.Name)}


def test_no_member_of_a_class_hides_the_type_of_a_field():
    """Python 3.14 reads annotations after the class is made, and msgspec would then refuse the struct on import."""
    packages = "contracts", "executors", "gateway", "ordergate", "portfolio"
    trees = [ast.parse(it.read_bytes()) for name in packages for it in (CHECKOUT / name).rglob("*.py")]
    classes = [it for tree in trees for it in ast.walk(tree) if isinstance(it, ast.ClassDef)]
    assert classes and [it.name for it in classes if hidden_types(it.body)] == []
