"""Turn the City of Cincinnati's work orders into a data folder: python convert.py SOURCE DATA"""

import argparse
import lzma
import shutil
from pathlib import Path

import polars as pl


def read(path: Path) -> pl.DataFrame:
    data = path.read_bytes() if path.exists() else lzma.decompress(Path(f"{path}.xz").read_bytes())
    return pl.read_csv(data, separator=";", infer_schema=False)


def convert(source: Path, data: Path) -> None:
    orders = read(source / "fact_work_orders.csv").join(read(source / "dim_job_type.csv"), on="job_type_id")
    road_call = pl.col("repair_reason_id").is_in(["R", "F"])
    kind = pl.when(job_type="PM").then(pl.lit("preventive")).when(road_call).then(pl.lit("failure"))
    # Status and department are as of the export, so they would give away the future.
    maintenance = orders.select(
        wagon_id="asset_id",
        time=pl.col("date_id").str.to_date("%Y%m%d"),
        kind=kind.otherwise(pl.lit("repair")),
        code="repair_reason_id",
        event_id="work_order_id",
        workshop="location_id",
        priority="priority_code",
    )
    data.mkdir(parents=True, exist_ok=True)
    maintenance.sort("time", "event_id").write_csv(data / "maintenance.csv")
    shutil.copyfile(Path(__file__).with_name("fleet.toml"), data / "fleet.toml")
    print(f"Wrote {maintenance.height:,} work orders to {data}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="folder with fact_work_orders.csv and dim_job_type.csv")
    parser.add_argument("data", type=Path, help="data folder to write")
    try:
        convert(**vars(parser.parse_args()))
    except FileNotFoundError as error:
        parser.error(f"{error.filename.removesuffix('.xz')} is missing; README.md says where to get it")
