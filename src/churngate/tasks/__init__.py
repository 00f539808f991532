"""Prefect tasks: the steps of a flow, with their retries and progress lines."""
