"""The live fleet's latest scores, as the table that `score` gives."""

import io

import polars as pl

from wagonwatch.adapters.files.history import TIME
from wagonwatch.adapters.files.score_tables import feature_values, part_risks
from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.queries.fleet_view import FleetView
from wagonwatch.adapters.redis.queries.overview import read_overview
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.adapters.terminal.progress import notice
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.errors import UserError

_WAIT = "Run `wagonwatch status --wait` with a worker running, then export again."


async def export_scores(settings: Settings) -> pl.DataFrame:
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        deployment = await registry.require()
        overview = await read_overview(client, registry.keys, deployment)
        if overview.is_rebuilding or overview.alerts_suspended:
            raise UserError(f"The fleet has not been scored since its state was rebuilt. {_WAIT}")
        if overview.is_rescoring:
            notice("The fleet is being rescored, so some rows are older than others.")
        model = await registry.load_model(deployment.model_id)
        schema = _score_schema(model.fleet)
        parts = [schema.to_frame()]
        async for bodies in FleetView(client, registry.keys, deployment).scores():
            if bodies:
                parts.append(pl.read_ndjson(io.BytesIO(b"\n".join(bodies)), schema=schema))
    scores = pl.concat(parts).sort("wagon_id")
    if (scores["model_id"] != deployment.model_id).any():
        raise UserError(f"Some wagons still have the score of an earlier model. {_WAIT}")
    shares = scores["contributions"].struct.unnest().rename(lambda name: f"shap_{name}")
    times = scores["as_of"].str.to_datetime("%Y-%m-%dT%H:%M:%S%.fZ", time_unit="us").cast(TIME)
    values = scores["features"].struct.unnest()
    # A score message has no parts, so they are worked out from its features.
    by_part = pl.DataFrame(part_risks(model, feature_values(model.fleet, values)))
    return pl.DataFrame(
        [scores["wagon_id"], times, *values, scores["risk"], scores["base_log_odds"], *shares, *by_part]
    )


def _score_schema(fleet: FleetConfig) -> pl.Schema:
    """The fields of a score message that the table takes."""
    types = {
        name: pl.String if feature.is_category else pl.Float64 for name, feature in fleet.features.items()
    }
    return pl.Schema(
        {
            "wagon_id": pl.String(),
            "as_of": pl.String(),
            "model_id": pl.String(),
            "risk": pl.Float64(),
            "base_log_odds": pl.Float64(),
            "features": pl.Struct(types),
            "contributions": pl.Struct(dict.fromkeys(types, pl.Float64)),
        }
    )
