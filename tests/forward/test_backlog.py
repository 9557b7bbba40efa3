"""The retry rules, on a clock of the test's own."""

import pytest

from wagonwatch.forward.backlog import LONGEST_WAIT, PATIENCE, Answer, Backlog, PendingMessage


def play(messages, answer, seconds):
    """`parcels` maps each arrival time to ids, which start with their wagon. Returns what became of them."""
    backlog, taken, aside, tries = Backlog(), [], [], []
    for now in range(seconds):
        for name in messages.get(now, ()):
            backlog.add(PendingMessage(name, name[0], b""))
        answers = {message: answer(message.id, now) for message in backlog.due(now, 8)}
        taken += [message.id for message, said in answers.items() if said is Answer.TAKEN]
        tries += [now] * len(answers)
        for message in backlog.settle(answers, now):
            aside.append(message.id)
            backlog.remove(message)
    return taken, aside, tries


@pytest.mark.parametrize(
    ("outage", "seconds"),
    [(Answer.AWAY, 20_000), (Answer.FAILED, 20_000), (Answer.THROTTLED, 20_000), (Answer.REJECTED, 3000)],
)
def test_a_receiver_that_takes_nothing_loses_nothing(outage, seconds):
    def answer(_, now):
        return outage if 1 <= now < seconds else Answer.TAKEN

    taken, aside, tries = play({0: ["z1"], 1: ["a1", "a2", "b1"]}, answer, seconds + 2 * LONGEST_WAIT)
    assert (sorted(taken), aside) == (["a1", "a2", "b1", "z1"], [])
    assert taken.index("a1") < taken.index("a2")
    assert len(tries) < seconds / 50


@pytest.mark.parametrize("refusal", [Answer.REJECTED, Answer.FAILED, Answer.AWAY])
def test_a_hopeless_message_holds_up_its_own_wagon_for_a_while(refusal):
    def answer(name, _):
        return refusal if name == "a1" else Answer.TAKEN

    assert play({0: ["a1", "a2", "b1", "b2"]}, answer, 3600)[:2] == (["b1", "b2", "a2"], ["a1"])


def test_a_rejected_message_is_given_up_even_with_no_other_wagon_to_compare():
    def answer(name, _):
        return Answer.REJECTED if name == "a1" else Answer.TAKEN

    assert play({0: ["a1", "a2"]}, answer, PATIENCE + 4 * LONGEST_WAIT)[:2] == (["a2"], ["a1"])


def test_retry_after_pauses_every_wagon():
    backlog, first = Backlog(), PendingMessage("a1", "a", b"")
    backlog.add(first)
    backlog.add(PendingMessage("b1", "b", b""))
    backlog.settle({first: Answer.THROTTLED}, 0, retry_after=120)
    assert (len(backlog.due(119, 8)), len(backlog.due(120, 8))) == (0, 2)


def test_the_place_kept_is_the_first_message_still_owed():
    backlog = Backlog()
    messages = [
        PendingMessage(name, name[0], b"", 3, offset) for offset, name in enumerate(["a1", "b1", "a2", "c1"])
    ]
    for message in messages:
        backlog.add(message)
    backlog.settle(
        {
            messages[0]: Answer.TAKEN,
            messages[1]: Answer.FAILED,
            messages[3]: Answer.TAKEN,
        },
        0,
    )
    assert backlog.oldest() == {3: 1}
