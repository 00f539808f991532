"""The processes that churngate starts. Prefect and MLflow are imported late, so that a server starts meanwhile."""
