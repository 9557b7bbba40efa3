"""The dashboard's own files, and the model's report."""

from functools import lru_cache
from pathlib import Path

import orjson
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import FileResponse

from wagonwatch.adapters.charts import plotly_js
from wagonwatch.core.errors import UserError
from wagonwatch.web.auth.access import signed_in

STATIC = Path(__file__).with_name("static")

router = APIRouter(include_in_schema=False)


def report_model(folder: Path) -> str | None:
    """The id of the model that the report in this folder is about."""
    try:
        return _read_model_id(folder / "report.json", (folder / "index.html").stat().st_mtime_ns)
    except (FileNotFoundError, ValueError):
        raise UserError(f"{folder} holds no report. Make one with `wagonwatch report`.") from None


@lru_cache(maxsize=1)
def _read_model_id(path: Path, _written_at: int) -> str | None:
    return orjson.loads(path.read_bytes()).get("model_id")  # type: ignore[no-any-return]


@router.get("/")
async def dashboard() -> FileResponse:
    return FileResponse(STATIC / "index.html")


@router.get("/healthz")
async def alive() -> dict[str, bool]:
    return {"alive": True}


@router.get("/plotly.js")
async def chart_library() -> FileResponse:
    return FileResponse(plotly_js(), media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})


@router.get("/report", dependencies=[signed_in])
async def read_report(request: Request) -> FileResponse:
    folder: Path | None = request.app.state.report
    if not folder or not (folder / "index.html").is_file():
        raise HTTPException(404, "No report is served. Start `wagonwatch serve` with `--report DIR`.")
    # A report is one file, and carries a policy of its own that names its inline scripts by their hashes.
    return FileResponse(folder / "index.html", headers={"Content-Security-Policy": "frame-ancestors 'none'"})
