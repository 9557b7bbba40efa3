"""A real worker, a real Alertmanager, and the notifications that it sends."""

import json
from contextlib import suppress

import httpx
import pytest

from tests.deploy.tools import program
from tests.forward.receivers import LOOPBACK_ONLY, command, logged, receiver
from wagonwatch.forward.alertmanager import Labels
from wagonwatch.local.processes import Child, free_port


class Alertmanager:
    def __init__(self, folder, notify):
        self.program = program("prometheus-alertmanager")
        route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        config = {"route": route, "receivers": [{"name": "test", "webhook_configs": [{"url": notify}]}]}
        (folder / "alertmanager.yml").write_text(json.dumps(config))
        self.folder, self.address = folder, f"127.0.0.1:{free_port()}"
        self.url, self._http = f"http://{self.address}", httpx.Client(trust_env=False)

    def start(self):
        flags = {
            "config.file": self.folder / "alertmanager.yml",
            "storage.path": self.folder / "alertmanager",
            "web.listen-address": self.address,
            "cluster.listen-address": "",
        }
        command = [self.program, *(f"--{name}={value}" for name, value in flags.items())]
        return Child("alertmanager", command, self.folder / "alertmanager.log", LOOPBACK_ONLY)

    def firing(self):
        with suppress(httpx.TransportError):
            return self._http.get(f"{self.url}/api/v2/alerts").json()
        return []

    def wagons(self):
        return sorted(alert["labels"]["wagon_id"] for alert in self.firing())


def test_alerts_fire_and_resolve(site, simulated, tmp_path):
    notices = {}

    def notified(_, body):
        for alert in json.loads(body)["alerts"]:
            notices[alert["labels"]["wagon_id"], alert["status"]] = alert
        return 200

    def holds(wagons):
        return lambda: manager.wagons() == sorted(wagons)

    with receiver(notified) as notify:
        manager = Alertmanager(tmp_path, notify)
        command(site, "backfill", simulated.data, "--model", simulated.model)
        site.worker(simulated.model)
        forward = ("forward", "--alertmanager", manager.url, "--label", "depot", "--label", "team=rail")
        # With resends an hour apart, whatever arrives has come by the stream.
        forwarder = site.start(*forward, "--resend-seconds", 3600, env=LOOPBACK_ONLY)
        with manager.start():
            command(site, "status", "--wait", "--timeout", 120)
            listed = command(site, "alerts", "list", "--json", "--limit", 1000).splitlines()
            opened = {message["subject"]: message["data"] for message in map(json.loads, listed)}
            closed, shelved, unseen, *rest = opened
            forwarder.wait_until(holds(opened))
            forwarder.wait_until(lambda: (closed, "firing") in notices and (shelved, "firing") in notices)
            alert, data = notices[closed, "firing"], opened[closed]
            assert alert["labels"] == {
                "alertname": "WagonFailureRisk",
                "prefix": site.settings.prefix,
                "wagon_id": closed,
                "alert_id": data["alert_id"],
                "depot": data["attributes"]["depot"],
                "team": "rail",
            }
            assert float(alert["annotations"]["risk"]) == pytest.approx(data["risk"], abs=1e-4)
            assert alert["annotations"]["reasons"].splitlines()[0] in data["summary"]

            command(site, "alerts", "close", closed, "--by", "depot", "--finding", "Sound")
            command(site, "alerts", "shelve", shelved, "--by", "depot", "--until", "2026-01-02")
            forwarder.wait_until(holds([unseen, *rest]))
            forwarder.wait_until(lambda: (closed, "resolved") in notices and (shelved, "resolved") in notices)
            assert notices[closed, "resolved"]["annotations"]["resolution"] == "closed"
            assert notices[shelved, "resolved"]["annotations"]["status"] == "shelved"

            # While it is away one alert ends, and it comes back with other labels: neither leaves a ghost.
            forwarder.kill()
            command(site, "alerts", "close", unseen, "--by", "depot", "--finding", "Sound")
            forwarder = site.start(
                *forward, "--label", "severity", "--resend-seconds", 0.5, env=LOOPBACK_ONLY
            )
            forwarder.wait_until(holds(rest))
            assert all(
                alert["labels"]["severity"] == opened[alert["labels"]["wagon_id"]]["severity"]
                for alert in manager.firing()
            )
        forwarder.wait_until(lambda: any("Cannot update" in line["message"] for line in logged(forwarder)))
        with manager.start():  # It has forgotten every alert.
            forwarder.wait_until(holds(rest))
            command(site, "tick", "2026-01-02")
            forwarder.wait_until(lambda: shelved in manager.wagons())
            forwarder.stop()
    assert forwarder.returncode == 0


def test_a_change_of_severity_leaves_the_labels_alone():
    data = {"wagon_id": "1", "alert_id": "a", "attributes": {"depot": "Woippy"}}
    warning, critical = (Labels("p").of(data | {"severity": level}) for level in ("warning", "critical"))
    assert warning == critical
