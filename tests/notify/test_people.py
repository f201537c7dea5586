"""Slack, Telegram and e-mail through the real apprise, against servers on loopback."""

import asyncio
import email
import email.policy
import json
import re
import socket
import threading
from typing import get_args

import pytest

from gateway.config.notify import Destination, EventType
from gateway.notify.delivery import message_of
from gateway.notify.notices import Notice
from gateway.notify.senders import NotDelivered, Unusable, sender_for
from gateway.notify.wording import _TEMPLATES
from tests.executors.standin import Fault, StandIn
from tests.harness import MONDAY

pytest.importorskip("apprise")

HOSTILE = (
    "<!channel> @here @ada <@U1> #desk *now* `x` [y](https://evil.example) <b>z</b> _i_ 10.0.0.1 &lt; /halt\nBcc: eve‮"
)
DATA = {
    "scope": "bot",
    "name": HOSTILE,
    "state": "halted",
    "by": "ordergate",
    "reason": HOSTILE,
    "tripped": "quarantine",
}
MESSAGE = message_of(Notice("1", "control.changed", MONDAY, DATA, "/control"), "https://risk.example")
LINK = "https://risk.example/#/control"


class Service(StandIn):
    reply = 200, "ok"

    def answer(self, call):
        return self.reply


def send(monkeypatch, url):
    monkeypatch.setenv("URL", url)
    asyncio.run(sender_for("desk", Destination(apprise_env="URL")).send(MESSAGE))


def assert_is_only_text(text):
    assert LINK in text and "channel" in text
    assert not re.search(r"[@<>*`\[\]#/&‮]", text.replace(LINK, ""))
    assert not re.search(r"evil\.example|10\.0\.0\.1|_i_", text)


def test_slack_gets_no_mention_or_markup(monkeypatch):
    from apprise.plugins.slack import NotifySlack

    with Service() as slack:
        monkeypatch.setattr(NotifySlack, "webhook_url", slack.url)
        send(monkeypatch, "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
        (attachment,) = json.loads(slack.calls[0].body)["attachments"]
        assert_is_only_text(attachment["title"] + attachment["text"])
        slack.reply = 404, "no_service"
        with pytest.raises(NotDelivered):
            send(monkeypatch, "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")


def test_telegram_gets_no_mention_command_or_markup(monkeypatch):
    from apprise.plugins.telegram import NotifyTelegram

    with Service() as telegram:
        telegram.reply = 200, {"ok": True, "result": {"message_id": 1}}
        monkeypatch.setattr(NotifyTelegram, "notify_url", f"{telegram.url}/bot")
        send(monkeypatch, "tgram://123456789:abcdefg_hijklmnop/100")
        title, body = re.fullmatch("<b>(.*?)</b>(.*)", json.loads(telegram.calls[0].body)["text"], re.DOTALL).groups()
        assert_is_only_text(title + body)


def test_an_e_mail_gets_no_header_or_markup(monkeypatch):
    from aiosmtpd.controller import Controller

    class Mailbox(list):
        async def handle_DATA(self, server, session, envelope):
            self.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
            return "250 OK"

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (server := Controller(mailbox := Mailbox(), "127.0.0.1", port)).start()
    try:
        send(monkeypatch, f"mailto://127.0.0.1:{port}?from=gate@example.com&to=desk@example.com")
    finally:
        server.stop()
    ((recipients, mail),) = mailbox
    assert (recipients, mail["Bcc"]) == (["desk@example.com"], None)
    assert_is_only_text(mail["Subject"] + mail.get_body(("plain",)).get_content())


def test_a_url_that_apprise_cannot_read_is_not_shown(monkeypatch, caplog):
    with pytest.raises(Unusable, match="one apprise URL") as refusal:
        send(monkeypatch, "slak://hunter2")
    assert "hunter2" not in str(refusal.value) + caplog.text


def test_every_event_has_its_words():
    assert set(_TEMPLATES) == set(get_args(EventType))


def test_a_reply_that_the_http_library_complains_of_puts_no_token_in_the_log(monkeypatch, caplog):
    with Service() as service:
        service.faults.append(Fault("POST", "/hunter2", (200, "ok", {"no name\r\nX": "y"})))
        send(monkeypatch, f"json://127.0.0.1:{service.server_port}/hunter2")
        assert not service.faults and "hunter2" not in caplog.text


def test_several_recipients_in_one_url_are_refused(monkeypatch):
    monkeypatch.setenv("URL", "mailto://127.0.0.1?from=gate@example.com&to=ada@example.com,bob@example.com")
    with pytest.raises(Unusable, match="a destination of its own"):
        sender_for("desk", Destination(apprise_env="URL"))


def test_a_send_that_outlasts_its_time_is_not_made_twice(monkeypatch):
    class Slow(Service):
        def answer(self, call):
            may_answer.wait(20)
            return self.reply

    async def main():
        sender = sender_for("desk", Destination(apprise_env="URL"))
        with monkeypatch.context() as patch, pytest.raises(NotDelivered, match="did not answer"):
            patch.setattr("gateway.notify.senders._APPRISE_SECONDS", 0.01)
            await sender.send(MESSAGE)
        may_answer.set()
        await sender.send(MESSAGE)

    may_answer = threading.Event()
    with Slow() as service:
        monkeypatch.setenv("URL", f"json://127.0.0.1:{service.server_port}/?rto=30")
        asyncio.run(main())
        assert len(service.calls) == 1


@pytest.mark.parametrize(
    ("type", "data", "said"),
    [
        ("exit.held", {"ticker": "BRK.B", "code": "halted"}, ["on BRK.B", "set reducing", "02 Mar 15:00 UTC"]),
        ("exit.held", {"ticker": None, "code": "order_not_filled"}, ["(order_not_filled)", "close the position"]),
        ("question.expired", {"ticker": "SPY", "restored": False}, ["about SPY", "not placed"]),
        ("question.expired", {"ticker": "SPY", "restored": True}, ["may have been answered"]),
        ("control.changed", DATA | {"reason": "down 2.5%"}, ["down 2.5%", "fires no stop"]),
    ],
)
def test_a_message_says_what_happened_when_and_what_to_do(type, data, said):
    message = message_of(Notice("1", type, MONDAY, {"account": "main"} | data, "/"), "https://risk.example")
    text = message.title + message.text
    assert [it for it in said if it not in text] == [] and "None" not in text
