"""Each wrong setting gives one message, which names the setting and holds no secret."""

import logging
import re
from unittest.mock import patch

import pytest

from tests.deploy.tools import invoke
from wagonwatch.adapters.settings import Settings
from wagonwatch.local.redis_server import RedisServer

WRONG = "n0t-the-passw0rd"
NO_SASL = {"KAFKA_SASL": "", "KAFKA_USERNAME": "", "KAFKA_PASSWORD": ""}


@pytest.fixture
def refusal(caplog):
    def run(command, env, changes):
        env = env | {f"WAGONWATCH_{name}": value for name, value in changes.items()}
        output = invoke(env, *command.split(), status=1).output
        # Outside pytest, a library's warning would be printed above the message.
        assert not [record for record in caplog.records if reaches_the_terminal(record)], caplog.text
        assert output.startswith("Error: ")
        assert output.count("\n") == 1
        for secret in (WRONG, *(value for name, value in env.items() if name.endswith("PASSWORD"))):
            assert not secret or secret not in output
        return output

    return run


def reaches_the_terminal(record):
    logger = logging.getLogger(record.name)
    while logger.parent:
        if logger.handlers:
            return False
        logger = logger.parent
    return True


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"KAFKA_PASSWORD": WRONG}, "did not accept the sign-in"),
        ({"KAFKA_PASSWORD": WRONG, "KAFKA_SASL": "PLAIN"}, "did not accept the sign-in"),
        ({"KAFKA_CA_FILE": "{pem.other_ca}"}, "unable to get local issuer.*KAFKA_CA_FILE"),
        ({"KAFKA_CA_FILE": ""}, "unable to get local issuer.*KAFKA_CA_FILE"),
        ({"KAFKA": "localhost:{kafka.port}"}, "not valid for 'localhost'"),
        ({"KAFKA": "{kafka.clear}", "KAFKA_CA_FILE": ""}, "KAFKA_TLS=false"),
        (NO_SASL | {"KAFKA_CA_FILE": ""}, "speaks TLS.*KAFKA_TLS=true"),
        (NO_SASL, "KAFKA_SASL"),
        (NO_SASL | {"KAFKA": "{kafka.mutual}"}, "KAFKA_CERT_FILE"),
        (
            NO_SASL
            | {
                "KAFKA": "{kafka.mutual}",
                "KAFKA_CERT_FILE": "{pem.stranger}",
                "KAFKA_KEY_FILE": "{pem.stranger_key}",
            },
            "KAFKA_CERT_FILE",
        ),
        ({"KAFKA_SASL": "PLAIN", "KAFKA_USERNAME": "nobody"}, "denied access"),
    ],
)
def test_kafka(refusal, kafka_env, locked_kafka, pem, changes, words, monkeypatch):
    if re.search("sign-in|KAFKA_SASL", words):  # kafka-python goes on trying for this long.
        monkeypatch.setenv("WAGONWATCH_KAFKA_CONNECT_SECONDS", "1")
    changes = {name: value.format(pem=pem, kafka=locked_kafka) for name, value in changes.items()}
    assert re.search(words, refusal("topics create", kafka_env, changes))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"REDIS_PASSWORD": WRONG}, "did not accept the sign-in"),
        ({"REDIS_PASSWORD": "", "REDIS_USERNAME": ""}, "did not accept the sign-in"),
        ({"REDIS": f"rediss://wagonwatch:{WRONG}@127.0.0.1:{{port}}"}, "did not accept the sign-in"),
        ({"REDIS_CA_FILE": "{pem.other_ca}"}, "certificate.*REDIS_CA_FILE"),
        ({"REDIS": "rediss://localhost:{port}"}, "not valid for 'localhost'.*REDIS_CA_FILE"),
        ({"REDIS_CERT_FILE": "", "REDIS_KEY_FILE": ""}, "REDIS_CERT_FILE"),
        ({"REDIS": "redis://127.0.0.1:{port}"}, "must start with rediss://"),
        (
            {
                "REDIS": "redis://127.0.0.1:{port}",
                "REDIS_CA_FILE": "",
                "REDIS_CERT_FILE": "",
                "REDIS_KEY_FILE": "",
            },
            "rediss://",
        ),
        ({"PREFIX": "theirs"}, "denied access"),
    ],
)
def test_redis(refusal, redis_env, locked_redis, pem, changes, words):
    port = locked_redis.tls_url.rpartition(":")[2]
    changes = {name: value.format(pem=pem, port=port) for name, value in changes.items()}
    assert re.search(words, refusal("model list", redis_env, changes))


def test_a_redis_that_repeats_the_sign_in_does_not_get_the_password_printed(caplog):
    # Like an old Redis or a proxy, it answers an unknown command by quoting its arguments.
    with RedisServer(["--rename-command", "HELLO", "", "--rename-command", "AUTH", ""]) as server:
        env = {"WAGONWATCH_REDIS": server.url, "WAGONWATCH_REDIS_PASSWORD": WRONG}
        output = invoke(env, "model", "list", status=1).output
    assert "sign-in" in output
    assert WRONG not in output + caplog.text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"KAFKA": f"me:{WRONG}@127.0.0.1:9092"}, "KAFKA_PASSWORD"),
        *(({"REDIS": f"redis://me:12{mark}{WRONG}@127.0.0.1"}, "REDIS_PASSWORD") for mark in "/?#"),
        ({"KAFKA_USERNAME": "me", "KAFKA_PASSWORD": WRONG}, "KAFKA_SASL"),
        ({"KAFKA_SASL": "PLAIN", "KAFKA_USERNAME": "me"}, "KAFKA_PASSWORD"),
        ({"KAFKA_SASL": WRONG}, "KAFKA_SASL.*SCRAM-SHA-512"),
        ({"KAFKA_TLS": "false", "KAFKA_CA_FILE": "{pem.ca}"}, "KAFKA_TLS is off"),
        ({"KAFKA_PASSWORD_FILE": WRONG}, "KAFKA_PASSWORD_FILE.*No such file"),
        ({"REDIS_PASSWORD_FILE": "{folder}/empty"}, "REDIS_PASSWORD_FILE.*empty"),
        ({"REDIS_FILE": "{folder}/wide"}, "REDIS_FILE.*UTF-8"),
        ({"KAFKA_CA_FILE": "{folder}/absent"}, "KAFKA_CA_FILE"),
        ({"REDIS_CA_FILE": "{folder}/wide"}, "REDIS_CA_FILE.*PEM"),
        ({"KAFKA_KEY_FILE": "{pem.client_key}"}, "needs its certificate"),
        ({"KAFKA_CERT_FILE": "{pem.client}", "KAFKA_KEY_FILE": "{pem.stranger_key}"}, "its own key"),
        ({"REDIS_CERT_FILE": "{pem.client}", "REDIS_KEY_FILE": "{pem.client_locked}"}, "no passphrase"),
    ],
)
def test_settings_are_refused_before_any_connection(refusal, pem, tmp_path, changes, words):
    (tmp_path / "empty").write_text("\n")
    (tmp_path / "wide").write_text(WRONG, encoding="utf-16")
    changes = {name: value.format(pem=pem, folder=tmp_path) for name, value in changes.items()}

    with patch("wagonwatch.adapters.topics.create_topics", side_effect=AssertionError("not refused")):
        assert re.search(words, refusal("topics create", {}, changes))


def test_a_secret_file_wins_over_its_variable_however_it_was_saved(monkeypatch, tmp_path):
    (tmp_path / "secret").write_bytes("\ufeff sécret \r\n".encode())
    monkeypatch.setenv("WAGONWATCH_REDIS_PASSWORD", WRONG)
    monkeypatch.setenv("WAGONWATCH_REDIS_PASSWORD_FILE", str(tmp_path / "secret"))
    settings = Settings.load()
    assert settings.redis_password.get_secret_value() == " sécret "
    assert "sécret" not in repr(settings)
