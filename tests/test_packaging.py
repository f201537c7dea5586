"""The built wheel, installed without a network and run outside the checkout, in a bot's folder."""

import json
import os
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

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
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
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
