"""A hand-built pandas and LightGBM model of the simulated keeper's fleet. It uses nothing of Wagonwatch.

It knows the planted effects. It carries each wheel and the loaded distance forward to the day of the score,
forgets renewed wheels, leaves out the details that leak, and tells LightGBM which way each effect goes.
"""

from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd

HORIZON = pd.Timedelta(days=30)
_DAY = pd.Timedelta(days=1)
_NEW_FLANGE_MM = 32.5
_PLAUSIBLE_FLANGE_MM = 10
_USUAL_MM_PER_KM = 1 / 45_000
# A wheel's own wear rate counts as much as the fleet's once it has run this far.
_PRIOR_KM = 20_000
_DIRECTIONS = {"flange_now": -1, "flange_measured": -1, "loaded_km_now": 1, "brake_visits_a_year": 1}


class Records:
    def __init__(self, folder: Path) -> None:
        def read(name: str, *dates: str) -> pd.DataFrame:
            frame = pd.read_csv(folder / f"{name}.csv", dtype={"wagon_id": str}).drop_duplicates()
            return frame.assign(**{day: pd.to_datetime(frame[day]).dt.as_unit("us") for day in dates})

        self.wagons = read("wagons")
        self.orders = read("maintenance", "time")
        self.wheels = read("wheel_measurements", "time", "recorded_at")
        contracted = read("contractor_repairs", "time")
        # A repair dated by month is sure to have happened only when the month is over.
        contracted["time"] += pd.offsets.MonthBegin(1)
        self.lines = pd.concat([self.orders, contracted])
        self.start = self.orders["time"].min()

    def rows(self, times: pd.DatetimeIndex) -> pd.DataFrame:
        """Every wagon at each time, with `failed` for a failure within the horizon."""
        rows = pd.DataFrame({"as_of": times.as_unit("us")}).merge(self.wagons[["wagon_id"]], how="cross")
        failures = self.orders[self.orders["kind"] == "failure"]
        following = _nearest(rows, failures, direction="forward", allow_exact_matches=False)
        return rows.assign(failed=following["time"] <= rows["as_of"] + HORIZON)

    def features(self, rows: pd.DataFrame) -> pd.DataFrame:
        orders = self.orders.sort_values("time", kind="stable")
        first = orders.groupby("wagon_id")[["time", "odometer_km"]].transform("first")
        days_on_record = ((orders["time"] - first["time"]) / _DAY).where(lambda days: days >= 30)
        orders["km_a_day"] = (orders["odometer_km"] - first["odometer_km"]) / days_on_record
        steps = orders.groupby("wagon_id")[["loaded_km", "odometer_km"]].diff()
        run = steps.where(steps["loaded_km"] > 0, 0).groupby(orders["wagon_id"]).cumsum()
        orders["loaded_share"] = run["loaded_km"] / run["odometer_km"]

        last = _nearest(rows, orders)
        km_a_day = last["km_a_day"].fillna(190)
        km_since_order = km_a_day * _days_since(last)
        odometer = last["odometer_km"] + km_since_order
        wheel_work = orders["kind"].isin(["repair", "preventive"]) & (orders["component"] == "wheelset")
        renewal = _nearest(rows, orders[wheel_work])
        brake_work = self.lines[self.lines["component"] == "brake"]
        years_on_record = (rows["as_of"] - self.start) / _DAY / 365

        table = self._flanges(rows, orders, renewal, odometer)
        table["km_a_day"] = km_a_day
        table["km_on_wheels"] = odometer - renewal["odometer_km"]
        table["loaded_km_now"] = last["loaded_km"] + km_since_order * last["loaded_share"].fillna(0.5)
        table["brake_visits_a_year"] = (_visits_so_far(rows, brake_work) + 1) / (years_on_record + 1)
        table["days_since_order"] = _days_since(last)
        for kind in ("inspection", "defect", "failure", "preventive"):
            table[f"days_since_{kind}"] = _days_since(_nearest(rows, orders[orders["kind"] == kind]))
        return table

    def _flanges(
        self, rows: pd.DataFrame, orders: pd.DataFrame, renewal: pd.DataFrame, odometer: pd.Series
    ) -> pd.DataFrame:
        wheels = [name for name in self.wheels if "flange" in name]
        mileage = orders.drop_duplicates(["wagon_id", "time"])[["wagon_id", "time", "odometer_km"]]
        sheet = _nearest(rows, self.wheels.merge(mileage, on=["wagon_id", "time"]), "recorded_at")
        renewed_since = renewal["time"].notna() & ~(sheet["time"] >= renewal["time"])
        flanges = sheet[wheels].where(sheet[wheels] > _PLAUSIBLE_FLANGE_MM)
        flanges.loc[renewed_since] = _NEW_FLANGE_MM
        measured_at_km = sheet["odometer_km"].mask(renewed_since, renewal["odometer_km"])

        # With no renewal on record, the wheels' mean wear tells roughly how far they have run.
        worn = _NEW_FLANGE_MM - flanges
        km_when_measured = (measured_at_km - renewal["odometer_km"]).fillna(
            worn.mean(axis=1) / _USUAL_MM_PER_KM
        )
        mm_per_km = (worn + _USUAL_MM_PER_KM * _PRIOR_KM).div(km_when_measured + _PRIOR_KM, axis=0)
        now = flanges - mm_per_km.mul(odometer - measured_at_km, axis=0)
        return pd.DataFrame(
            {
                "flange_now": now.min(axis=1),
                "flange_measured": flanges.min(axis=1),
                "days_since_measured": _days_since(sheet),
            }
        )


def _nearest(rows: pd.DataFrame, events: pd.DataFrame, known: str = "time", **how) -> pd.DataFrame:
    """For each row, its wagon's last event that was known by then."""
    events = events.sort_values(known, kind="stable")
    return pd.merge_asof(rows, events, left_on="as_of", right_on=known, by="wagon_id", **how)


def _days_since(found: pd.DataFrame) -> pd.Series:
    return (found["as_of"] - found["time"]) / _DAY


def _visits_so_far(rows: pd.DataFrame, lines: pd.DataFrame) -> pd.Series:
    visits = lines[["wagon_id", "time"]].drop_duplicates().sort_values("time")
    visits["number"] = visits.groupby("wagon_id").cumcount() + 1
    return _nearest(rows, visits)["number"].fillna(0)


def predict(records: Records, until: pd.Timestamp, judged: pd.DataFrame) -> np.ndarray:
    """Learn from what was known by `until`, choosing the trees' size and number on its last fifth."""
    rows = records.rows(pd.date_range(records.start, until - HORIZON, freq="10D"))
    table = records.features(rows)
    late = rows["as_of"].quantile(0.8)
    fold = np.flatnonzero(rows["as_of"] + HORIZON <= late), np.flatnonzero(rows["as_of"] >= late)
    data = lightgbm.Dataset(table, rows["failed"], free_raw_data=False)
    trials = []
    for leaves in (4, 8, 16):
        settings = {
            "objective": "binary",
            "num_leaves": leaves,
            "learning_rate": 0.05,
            "min_data_in_leaf": 100,
            "lambda_l2": 20,
            "feature_fraction": 0.8,
            "monotone_constraints": [_DIRECTIONS.get(name, 0) for name in table],
            "deterministic": True,
            "verbosity": -1,
        }
        stopping = lightgbm.early_stopping(30, verbose=False)
        losses = lightgbm.cv(settings, data, 600, folds=[fold], callbacks=[stopping])
        curve = losses["valid binary_logloss-mean"]
        trials.append((curve[-1], len(curve), settings))
    _, trees, settings = min(trials, key=lambda trial: trial[0])
    return lightgbm.train(settings, data, trees).predict(records.features(judged))
