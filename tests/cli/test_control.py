"""`ordergate token`, `halt`, `resume` and `reload`."""

import socket
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.config import load_config, parse_config
from gateway.config.tokens import Token, hash_of
from tests.api.team import ACCOUNTS, TOKENS, acting_as, entries
from tests.harness import CONFIG, Gateway, buy, outcomes

HALT = "halt", "--all", "--reason", "test"


def run(*arguments, **env):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], env={"ORDERGATE_TOKEN": None} | env)


def remote(url, *arguments, token=TOKENS["operator"], **env):
    return run(*arguments, "--url", url, ORDERGATE_TOKEN=token, **env)


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    with Gateway(tmp_path_factory.mktemp("cli"), ACCOUNTS + entries()) as running:
        yield acting_as(running, "bot")


@pytest.fixture
def redirector():
    """A server that sends every request elsewhere on itself, and lists the paths that it was asked for."""
    paths = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            paths.append(self.path)
            self.send_response(307)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}", paths
        server.shutdown()


def test_a_token_is_printed_with_its_entry():
    secret, _, entry = run("token", "my.bot", "--role", "bot", "--account", "paper").stdout.partition("\n")
    assert parse_config(CONFIG + entry).tokens == {"my.bot": Token("bot", hash_of(secret), ("paper",))}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_token_is_appended_in_the_files_own_form(tmp_path, encoding, newline):
    (path := tmp_path / "gateway.toml").write_text(CONFIG + "# no line break", encoding, newline=newline)
    secret = run("token", "ops", "--role", "operator", "--config", path).stdout.strip()
    assert load_config(path).tokens == {"ops": Token("operator", hash_of(secret))}
    text = path.read_bytes().decode(encoding)
    assert text.count("\n") == text.count(newline) and secret not in text


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        ("new --role bot", "must name its accounts"),
        ("new --role bot --account papr", "there is no account papr"),
        ("new] --role feed", "must be a name"),
        ("feed --role feed", "has a token feed already"),
    ],
)
def test_a_token_that_would_spoil_the_file_is_not_made(tmp_path, arguments, advice):
    (path := tmp_path / "gateway.toml").write_text(text := ACCOUNTS + entries())
    result = run("token", *arguments.split(), "--config", path)
    assert (result.exit_code, result.stdout, path.read_text()) == (2, "", text) and advice in result.stderr


@pytest.mark.parametrize("target", ["--all", "--account paper", "--bot bot", "--ticker spy"])
def test_halt_and_resume(gateway, target):
    for command, outcome in {"halt --reducing": "reduce_only", "halt": "halted", "resume": "admitted"}.items():
        result = remote(gateway.url, *command.split(), *target.split(), "--reason", "a drill")
        assert result.exit_code == 0 and result.stdout.endswith("set by operator: a drill\n"), result.output
        assert outcomes(gateway.submit(buy("SPY", quantity=1))) == [outcome]


def test_resume_lists_what_is_still_halted(gateway):
    remote(gateway.url, "halt", "--account", "other", "--reason", "apart")
    result = remote(gateway.url, "resume", "--all", "--reason", "test")
    assert "Still in force: account other is halted, set by operator: apart" in result.stdout
    remote(gateway.url, "resume", "--account", "other", "--reason", "test")


def test_a_halt_that_may_miss_or_changes_nothing_says_so(tmp_path):
    def halt(arguments):
        result = run("halt", *arguments.split(), "--reason", "test", "--url", tokenless.url)
        return result.exit_code, result.stderr

    with Gateway(tmp_path) as tokenless:
        tokenless.submit(query="?bot=alpha")
        status, words = halt("--bot Alpha")
        assert status == 1 and "write alpha" in words
        for flags in ("--bot Alpha --force", "--bot alhpa"):
            status, words = halt(flags)
            assert status == 0 and words.startswith("Warning: no bot") and "did you mean alpha?" in words
        assert halt("--bot alpha") == halt("--all") == (0, "")
        assert "so account paper stays halted" in halt("--account paper --reducing")[1]


def test_a_new_token_works_after_a_reload(gateway):
    secret = run("token", "new", "--role", "viewer", "--config", gateway.config).stdout.strip()
    assert gateway.call("GET", "/v1/whoami", token=secret).status == 401
    assert "stays at revision 1" in remote(gateway.url, "reload").stdout
    assert gateway.call("GET", "/v1/whoami", token=secret).body["name"] == "new"


@pytest.mark.parametrize(
    ("arguments", "token", "status", "advice"),
    [
        ("halt --reason x", "operator", 2, "exactly one of"),
        ("halt --all --account paper --reason x", "operator", 2, "exactly one of"),
        ("halt --account paper --account other --reason x", "operator", 2, "exactly one of"),
        ("halt --all", "operator", 2, "--reason"),
        ("halt --ticker SPYY --reason x", "operator", 1, "SPYY is not listed"),
        ("halt --bot .. --reason x", "operator", 2, "nothing can be called '..'"),
        ("halt --account .. --reason x", "operator", 2, "nothing can be called '..'"),
        ("resume --ticker . --reason x", "operator", 2, "nothing can be called '.'"),
        ("halt --bot Bot --reason x", "operator", 1, "there is no bot"),
        ("halt --all --force --reason x", "operator", 2, "only with --bot"),
        ("resume --account paper --reason x", "bot", 1, "only an operator"),
        ("reload", None, 1, "set ORDERGATE_TOKEN"),
        ("reload", "two\nlines", 2, "the token alone"),
    ],
)
def test_a_failure_names_its_cause(gateway, arguments, token, status, advice):
    result = remote(gateway.url, *arguments.split(), token=TOKENS.get(token, token))
    assert result.exit_code == status and advice in result.stderr
    assert gateway.get("/v1/state") == {"controls": []}


@pytest.mark.parametrize("form", ["{}", "ftp://{}", "http://me:hunter2@{}", "http://{}?token=hunter2", "http://{}x"])
def test_a_bad_url_is_refused_and_not_shown(gateway, form):
    result = remote(form.format(gateway.url.removeprefix("http://")), *HALT)
    assert result.exit_code == 2 and "--url must look like" in result.stderr and "hunter2" not in result.output


def test_a_gateway_that_is_down_is_named():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        result = remote(url := f"http://127.0.0.1:{unheard.getsockname()[1]}", *HALT)
    assert result.exit_code == 1 and f"cannot reach {url}" in result.stderr


def test_the_token_follows_no_proxy_and_no_redirect(gateway, redirector):
    url, paths = redirector
    assert remote(gateway.url, "reload", http_proxy=url, HTTP_PROXY=url, no_proxy="", NO_PROXY="").exit_code == 0
    assert "redirect" in remote(url, "reload").stderr
    assert paths == ["/v1/policy/reload"]
