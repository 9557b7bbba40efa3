import asyncio
import base64
import hmac
import json

import pytest
from click.testing import CliRunner
from standardwebhooks import Webhook, WebhookVerificationError

from tests.forward.receivers import LOOPBACK_ONLY, command, logged, receiver
from wagonwatch.adapters.kafka.client import open_broker, partition_of
from wagonwatch.adapters.topics import partition_counts
from wagonwatch.cli import main
from wagonwatch.forward.signing import Signer

SECRET, OTHER = (f"whsec_{base64.b64encode(bytes(range(n, n + 32))).decode()}" for n in (0, 1))
SIGNED = LOOPBACK_ONLY | {"WAGONWATCH_WEBHOOK_SECRET": SECRET}


def publish(settings, *names):
    """A name is a wagon's letter and a sequence number, and serves as the id."""

    async def send(count):
        async with open_broker(settings) as broker:
            for name in names:
                data = {"wagon_id": name[0], "sequence": int(name[1:]), "summary": "Température"}
                body = json.dumps({"id": name, "subject": name[0], "data": data}, ensure_ascii=False).encode()
                await broker.send(
                    settings.names.alerts, partition_of(name[0], count), [(name[0].encode(), body, ())]
                )

    asyncio.run(send(partition_counts(settings)[settings.names.alerts]))


class Inbox:
    """It checks each signature with the specification's own library."""

    def __init__(self):
        self.taken, self.tried, self.statuses = [], [], {}

    def __call__(self, headers, body):
        name = Webhook(SECRET).verify(body, headers)["id"]
        assert (headers["webhook-id"], headers["content-type"]) == (name, "application/cloudevents+json")
        if (status := self.statuses.get(name, 204)) == 204:
            self.taken.append(name)
        self.tried.append(name)
        return status


def test_messages_arrive_in_order_through_failures_and_a_crash(site, tmp_path):
    inbox = Inbox()
    inbox.statuses = {"a2": 500}
    publish(site.settings, "a1", "a2", "a1", "a3", "b1", "b2")
    (tmp_path / "secret").write_text(f"{SECRET}\n")
    env = LOOPBACK_ONLY | {"WAGONWATCH_WEBHOOK_SECRET_FILE": str(tmp_path / "secret")}
    with receiver(inbox) as url:
        forward = ("forward", "--webhook", url.replace("//", "//user:hunter2@") + "/hook?token=hunter3")
        first = site.start(*forward, env=env)
        first.wait_until(lambda: inbox.tried.count("a2") >= 2 and "b2" in inbox.taken)
        first.kill()
        assert sorted(inbox.taken) == ["a1", "b1", "b2"]

        inbox.statuses, inbox.taken = {}, []
        publish(site.settings, "a4")
        second = site.start(*forward, env=env)
        second.wait_until(lambda: "a4" in inbox.taken)
        second.stop()
    assert [name for name in inbox.taken if name in ("a2", "a3", "a4")] == ["a2", "a3", "a4"]
    assert second.returncode == 0
    log = first.log.read_text() + second.log.read_text()
    assert "HTTP 500" in log
    assert not any(secret in log for secret in (SECRET[6:20], "hunter2", "hunter3"))


def test_a_rejected_message_is_set_aside_and_can_be_sent_later(site):
    inbox = Inbox()
    inbox.statuses = {"a1": 422, "c1": 410}
    publish(site.settings, "z1")
    site.env |= SIGNED
    with receiver(inbox) as url:
        forwarder = site.start("forward", "--webhook", url, "--new-only")
        forwarder.wait_until(lambda: logged(forwarder))
        publish(site.settings, "a1", "a2")
        forwarder.wait_until(lambda: "a1" in inbox.tried)
        publish(site.settings, "b1")
        forwarder.wait_until(lambda: "a2" in inbox.taken)
        (error,) = (line for line in logged(forwarder) if line["level"] == "ERROR")
        assert (error["message_id"], "HTTP 422" in error["message"]) == ("a1", True)

        publish(site.settings, "c1")
        forwarder.wait_until(lambda: forwarder.returncode is not None)
        assert (forwarder.returncode, "HTTP 410" in logged(forwarder)[-1]["message"]) == (1, True)

        inbox.statuses = {}
        assert "Delivered 1 " in command(site, "forward", "--webhook", url, "--retry-refused")
        again = site.start("forward", "--webhook", url, "--new-only")
        again.wait_until(lambda: "c1" in inbox.taken)
        again.stop()
    assert inbox.taken == ["b1", "a2", "a1", "c1"]
    assert "set aside" not in again.log.read_text()


def test_a_signature_is_the_hmac_that_the_specification_describes():
    key, body = bytes(range(32)), '{"wagon":"é"}'.encode()
    headers = Signer(f"whsec_{base64.b64encode(key).decode()}").headers("id1", body)
    digest = hmac.digest(key, f"id1.{headers['webhook-timestamp']}.".encode() + body, "sha256")
    assert headers["webhook-signature"] == f"v1,{base64.b64encode(digest).decode()}"


def test_either_secret_verifies_while_one_replaces_the_other():
    headers = Signer(f"{SECRET} {OTHER}").headers("id1", b"{}")
    assert Webhook(SECRET).verify(b"{}", headers) == Webhook(OTHER).verify(b"{}", headers) == {}
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(b"{ }", headers)


@pytest.mark.parametrize(
    ("arguments", "secret", "cause"),
    [
        ([], SECRET, "Say where alerts go"),
        (["--webhook", "{url}"], "", "needs a secret"),
        (["--webhook", "{url}"], "whsec_hunter2!", "24 bytes in base64"),
        (["--webhook", "{url}"], "whsec_hunter22", "24 bytes in base64"),
        (["--webhook", "hook/hunter2"], SECRET, "starts with http"),
        (["--alertmanager", "{url}", "--label", "wagon_id=1"], "", "--label wagon_id"),
    ],
)
def test_a_mistake_is_named_and_no_secret_shown(site, arguments, secret, cause):
    with receiver(Inbox()) as url:
        given = ["forward", *(argument.format(url=url) for argument in arguments)]
        done = CliRunner().invoke(main, given, env=site.env | {"WAGONWATCH_WEBHOOK_SECRET": secret})
    assert (done.exit_code, cause in done.output, "hunter2" in done.output) == (1, True, False)
