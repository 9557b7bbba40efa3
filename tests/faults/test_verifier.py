"""The verifier passes a sound run, and catches each kind of damage done to it."""

import copy
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.faults import verifier
from tests.faults.cluster import ClusterHarness
from tests.faults.episodes import handled_alert
from tests.faults.launcher import until
from tests.faults.servers import LoggedRedis
from tests.faults.verifier import (
    ACTIONS,
    CONFLICTING,
    DOUBLED,
    FALSELY_RESOLVED,
    LETTERS,
    LIFECYCLE,
    LOST,
    MISSING,
    REPEATED,
    STALE,
    UNLIKE_REPLAY,
)


@pytest.fixture(scope="module")
def sound(apache_only, kafka, tmp_path_factory):
    with LoggedRedis() as redis, ClusterHarness(kafka, redis, tmp_path_factory.mktemp("sound")) as cluster:
        cluster.send(3000)
        cluster.serving()
        episode = handled_alert(cluster, "handled")
        until(lambda: next(episode, "ended"), "the operators")
        cluster.traffic.flush()
        cluster.drain()
        return cluster.traffic.sent, cluster.replay(), cluster.observe()


def edited(body, change):
    message = json.loads(body)
    change(message)
    return json.dumps(message).encode()


def messages(run, wagon="W3"):
    return [body for body in run.stream if json.loads(body)["subject"] == wagon]


def replace(run, old, new):
    """Everywhere, so that the copies still agree. With None, it goes."""
    run.stream = [body for body in (new if body == old else body for body in run.stream) if body]
    run.topic = [(key, new if body == old else body) for key, body in run.topic if new or body != old]
    run.open_alerts = {wagon: new if body == old else body for wagon, body in run.open_alerts.items()}


def miscount(run, sent, lost=(), doubled=()):
    """As if W3's telemetry events with these numbers had been lost or applied twice."""
    events = [
        json.loads(value)
        for value in dict.fromkeys(s.value for s in sent)
        if b'"W3"' in value and value.endswith(b"}}")
    ]

    def change(score):
        for sign, event in [(-1, events[i]) for i in lost] + [(1, events[i]) for i in doubled]:
            score["event_count"] += sign
            score["features"]["km"] += sign * event["distance_km"]
            for name in ("weight", "noise"):
                score["features"][name] += sign * event["readings"][name]

    run.scores["W3"] = run.topic_scores["W3"] = edited(run.scores["W3"], change)


def drop_a_whole_alert(run, sent):
    """With the later messages renumbered, so that no gap shows."""
    history = messages(run)
    length = next(i for i, body in enumerate(history, 1) if b"alert.resolved" in body)
    for i, body in enumerate(history, 1 - length):
        replace(run, body, edited(body, lambda m, i=i: m["data"].update(sequence=i)) if i > 0 else None)


def misjudge(run, sent):
    wagon = next(iter(run.open_alerts))
    run.scores[wagon] = run.topic_scores[wagon] = edited(
        run.scores[wagon], lambda score: score.update(risk=0.05)
    )


def first_with(run, **fields):
    return edited(messages(run)[0], lambda message: message.update(fields))


def change_data(run, body, **fields):
    replace(run, body, edited(body, lambda message: message["data"].update(fields)))


def newest_of(message):
    return next(reason for reason in message["data"]["reasons"] if reason["feature"] == "newest")


def resolve_on(run, choose_weight):
    """A wagon whose events come in any order has its first all-clear rest on another event."""
    histories = (messages(run, f"W{number}") for number in range(1, 60, 3))
    history = next(own for own in histories if b"alert.resolved" in b"".join(own[:-1]))
    at = next(i for i, body in enumerate(history) if b"alert.resolved" in body)
    weight = choose_weight([newest_of(json.loads(body))["value"] for body in history], at)
    replace(run, history[at], edited(history[at], lambda message: newest_of(message).update(value=weight)))


def apply_the_ignored_action(run, sent):
    """In place of the shelving, which is the fourth message."""
    step = {"action_id": "handled-acknowledge-south"}
    change_data(run, messages(run, "handled")[3], status="acknowledged", history=[step])


def refuse_the_closing(run, sent):
    run.letters.append(next(message.value for message in sent if b"no_fault" in message.value))


DAMAGE = {
    "an event lost": (lambda run, sent: miscount(run, sent, lost=[5]), {LOST}),
    "an event doubled": (lambda run, sent: miscount(run, sent, doubled=[5]), {DOUBLED}),
    "one lost and one doubled": (lambda run, sent: miscount(run, sent, [5], [6]), {LOST, DOUBLED}),
    "a wagon lost": (lambda run, _: (run.scores.pop("W3"), run.topic_scores.pop("W3")), {LOST}),
    "twice in the stream": (lambda run, _: run.stream.append(run.stream[0]), {REPEATED}),
    "not in the stream": (lambda run, _: run.stream.pop(), {MISSING}),
    "not on the topic": (lambda run, _: run.topic.pop(), {MISSING}),
    "out of order on the topic": (lambda run, _: run.topic.reverse(), {MISSING}),
    "a gap in the sequence": (lambda run, _: replace(run, messages(run, "W1")[1], None), {MISSING}),
    "a whole alert never made": (drop_a_whole_alert, {MISSING}),
    "one sequence with two contents": (
        lambda run, _: run.topic.append((b"W3", first_with(run, id="other"))),
        {CONFLICTING},
    ),
    "one id with two contents": (
        lambda run, _: replace(run, messages(run)[0], first_with(run, id=json.loads(messages(run)[1])["id"])),
        {CONFLICTING},
    ),
    "updated before raised": (
        lambda run, _: replace(run, messages(run)[0], first_with(run, type="wagonwatch.alert.updated")),
        {LIFECYCLE},
    ),
    "an alert open at a low risk": (misjudge, {LIFECYCLE}),
    "an open alert not listed": (lambda run, _: run.open_alerts.popitem(), {LIFECYCLE}),
    "a stale score on the topic": (lambda run, _: run.topic_scores.update(W3=b"{}"), {STALE}),
    "a dead letter lost": (lambda run, _: run.letters.clear(), {LETTERS}),
    "a good event dead-lettered": (lambda run, sent: run.letters.append(b"{}"), {LETTERS}),
    "an action dead-lettered": (refuse_the_closing, {LETTERS}),
    "an action lost": (lambda run, _: replace(run, messages(run, "handled")[-1], None), {ACTIONS}),
    "an ignored action applied": (apply_the_ignored_action, {ACTIONS}),
    "another risk than replay's": (
        lambda run, _: change_data(run, messages(run)[0], risk=0.6),
        {UNLIKE_REPLAY},
    ),
    "fewer messages than replay": (lambda run, _: replace(run, messages(run)[-1], None), {UNLIKE_REPLAY}),
    "an all-clear on an event at risk": (
        lambda run, _: resolve_on(run, lambda weights, at: weights[at + 1]),
        {FALSELY_RESOLVED},
    ),
    "an all-clear on an older event": (
        lambda run, _: resolve_on(run, lambda weights, at: weights[at - 1] - 1),
        {FALSELY_RESOLVED},
    ),
}


def test_a_sound_run_passes_with_its_strays_repeats_and_malformed_messages(sound):
    sent, replayed, run = sound
    assert not verifier.judge(verifier.expect(sent, replayed), run)
    assert not all(message.in_place for message in sent)
    assert len({message.value for message in sent}) < len(sent)
    assert run.letters


@pytest.mark.parametrize("name", DAMAGE)
def test_it_catches(sound, name):
    (sent, replayed, run), (damage, kinds) = sound, DAMAGE[name]
    damage(run := copy.deepcopy(run), sent)
    assert kinds <= {problem.kind for problem in verifier.judge(verifier.expect(sent, replayed), run)}


def test_it_shares_no_code_with_the_worker():
    code = "import sys, tests.faults.verifier; assert not [m for m in sys.modules if 'wagonwatch' in m]"
    subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parents[2], check=True)
