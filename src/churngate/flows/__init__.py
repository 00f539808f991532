"""Prefect flows, which hold order and branching only, and their deployments."""

import os

from churngate.config.environment import PROJECT_VARIABLE, collect_seldom, prepare_environment

# A work pool's worker imports a flow without going through the command line, which would have done this.
prepare_environment(verbose=True)

# Prefect starts a process for each run of a deployment, and this is the first of our code to run in it.
if PROJECT_VARIABLE in os.environ:
    collect_seldom()
