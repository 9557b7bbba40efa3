"""Which models have been live."""

from typing import Any

from wagonwatch.adapters.redis.client import connect
from wagonwatch.adapters.redis.keys import Keys
from wagonwatch.adapters.redis.registry import Registry
from wagonwatch.adapters.settings import Settings
from wagonwatch.core.model.card import CARD, ModelCard
from wagonwatch.core.times import SECOND, to_iso


async def list_models(settings: Settings) -> dict[str, Any]:
    """Every change of the live model, newest first."""
    async with connect(settings) as client:
        registry = Registry(client, Keys(settings.prefix))
        deployment = await registry.require()
        changes = []
        for change in reversed(deployment.history):
            saved = await client.hget(registry.keys.model(change.model_id), CARD)
            card = ModelCard.model_validate_json(saved) if saved else None
            changes.append(
                {
                    "model_id": change.model_id,
                    "at": to_iso(change.at // SECOND * SECOND),
                    "by": change.cause,
                    "kind": card and card.kind,
                    "features": card and len(card.inputs),
                    "trained_until": card and card.trained_until,
                }
            )
    return {"live": deployment.model_id, "rollback_to": deployment.earlier_model_id, "changes": changes}


def describe_models(found: dict[str, Any]) -> str:
    row = "{:<5}{:<18}{:<22}{:<10}{:<10}{:<29}{}".format
    lines = [row("", "model", "promoted", "kind", "features", "trained until", "by")]
    for age, change in enumerate(found["changes"]):
        about = (change["kind"] or "(missing)", change["features"] or "", change["trained_until"] or "")
        lines.append(row("" if age else "live", change["model_id"], change["at"], *about, change["by"]))
    if found["rollback_to"]:
        lines.append(f"A rollback would return to {found['rollback_to']}.")
    return "\n".join(lines)
