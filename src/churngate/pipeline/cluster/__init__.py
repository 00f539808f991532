"""Work on a Dask cluster: independent fits, passes over a Parquet table, and one fit of XGBoost to every row."""
