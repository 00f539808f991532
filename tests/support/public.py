"""The public tables, for tests."""

from benchmarks.common import load
from tests.support.needs import shared


def public_table(name):
    shared("adult/adult.data")
    return load(name)
