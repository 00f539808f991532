"""Prefect flows, which hold order and branching only, and their deployments."""
