"""Where a home's own MLflow keeps its runs and their files."""

import sqlalchemy as sa

from feedback_pipeline.sql.engines import sqlite_engine
from feedback_pipeline.sql.postgres import Database, postgres_engine
from feedback_pipeline.storage.place import Place

_FILE = "mlflow/mlflow.db"


def mlflow_uri(place: Place, database: Database | None) -> str:
    return str(database.url("_mlflow")) if database else f"sqlite:///{place.local / _FILE}"


def artifacts_uri(place: Place) -> str:
    return f"{place.uri}/mlflow/artifacts"


def mlflow_engine(place: Place, database: Database | None) -> sa.Engine | None:
    """None before MLflow's first use."""
    if database:
        return engine if sa.inspect(engine := postgres_engine(database.url("_mlflow"))).has_table("runs") else None
    return sqlite_engine(place.local / _FILE) if (place.local / _FILE).exists() else None
