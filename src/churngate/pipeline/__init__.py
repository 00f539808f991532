"""The pipeline, written once, with no Prefect and no MLflow. The flow, the tests and the benchmarks all run it."""
