"""Prefect flows, which hold order and branching only, and the servers that they run on."""
