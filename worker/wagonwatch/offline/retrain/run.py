"""A retraining from end to end, short of the promotion."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from wagonwatch.adapters.files.data_folder import open_data
from wagonwatch.adapters.files.shares import Shares
from wagonwatch.adapters.files.unmatched import find_unmatched
from wagonwatch.adapters.model_folder import ModelFiles, check_destination, open_model, write_model
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import parse_time, to_iso
from wagonwatch.offline.retrain.contest import Contest
from wagonwatch.offline.retrain.margins import CONFIDENCE, SECOND_CONFIDENCE
from wagonwatch.offline.retrain.period import recent_since, seen_until
from wagonwatch.offline.retrain.result import Judgement, Retraining
from wagonwatch.offline.retrain.verdict import Verdict
from wagonwatch.offline.shift import assess_history, find_shift
from wagonwatch.offline.training.errors import TooLittleError
from wagonwatch.offline.training.pipeline import train
from wagonwatch.offline.training.table import known_by


def retrain(
    data: Path,
    runner: Runner,
    out: Path,
    live: RiskModel,
    *,
    kind: str | None = None,
    quick: bool = False,
    typed_until: str | None = None,
) -> Retraining:
    """Write the challenger to `out`, whatever the verdict. By default it is of the live model's kind.

    It learns nothing from the judged days, even afterwards. A model that had would be another one, and
    unjudged: after a change in the fleet, it can be worse than the live one.
    """
    check_destination(out)
    # The data is read once, so that both models get the same events under the same wagon ids.
    fleet, fleet_text, history = open_data(data, runner, strict=True)
    until = None if typed_until is None else parse_time(typed_until, fleet.conventions.zone)
    new = known_by(to_timelines(history, fleet, keep_repeats=True), until)
    kind = kind or ("ebm" if live.card.kind == "ebm" else "lightgbm")
    train_on = partial(train, fleet, fleet_text, new.without_repeats(), quick=quick, kind=kind)
    old = known_by(to_timelines(history, live.fleet, keep_repeats=True), until)
    judgement = None
    try:
        _require_inputs(live, history)
        files, verdict, judgement = _challenge(Contest(live, old, fleet, new), train_on)
    except TooLittleError as error:
        verdict = Verdict("too_little_to_tell", str(error))
        try:
            files = train_on()
        except TooLittleError as error:
            if live.card.kind != "rules":
                raise  # The live model found enough to learn from, so this is the wrong data.
            return Retraining(live.model_id, None, Verdict("too_little_to_tell", str(error)))
    write_model(files, out)
    challenger = open_model(files, str(out))
    before = assess_history(live, old.without_repeats())
    after = assess_history(challenger, new.without_repeats())
    shift = find_shift(live, before, challenger, after)
    return Retraining(live.model_id, challenger.model_id, verdict, judgement, shift)


def _require_inputs(live: RiskModel, history: Shares) -> None:
    lacking = [gap.text for gap in find_unmatched(live.fleet, history.contents) if gap.unknown]
    if lacking:
        raise TooLittleError(
            f"The data lacks what the live model reads, so it would not be judged fairly. {' '.join(lacking)}"
        )


def _challenge(
    contest: Contest, train_on: Callable[..., ModelFiles]
) -> tuple[ModelFiles, Verdict, Judgement]:
    """A challenger of the whole history or, if only that one is better, of the recent past alone.

    After a change in the fleet, the years before it can drown what the last months have to teach.
    """
    start = contest.facts.start
    try:
        whole = train_on(until=start)
    except TooLittleError as error:
        raise TooLittleError(
            f"The days from {to_iso(start)[:10]} are needed to judge by, which leaves too little before "
            f"them. {error}"
        ) from None
    verdict, judgement = contest.judge(open_model(whole, "memory"), CONFIDENCE)
    since = recent_since(seen_until(contest.live.card), start, contest.facts.horizon)
    if verdict.outcome != "better" and since > contest.outcomes.start:
        with suppress(TooLittleError):
            recent = train_on(until=start, since=since)
            second_verdict, second_judgement = contest.judge(open_model(recent, "memory"), SECOND_CONFIDENCE)
            if second_verdict.outcome == "better":
                return recent, second_verdict, replace(second_judgement, learnt_from=since)
    return whole, verdict, judgement
