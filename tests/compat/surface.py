"""Describe what users' scripts depend on, as plain data.

`make_release.py` describes a release with these functions and the tests describe today's code, so they look only at
what a user can: help pages, signatures, JSON and MLflow's records.
"""

import inspect
import re
from pathlib import Path
from typing import get_type_hints
from urllib.parse import unquote, urlsplit


def flags_in(help_page):
    """Map each flag that a help page lists to whether it takes a value.

    >>> flags_in("  --json      Print JSON, unlike --verbose.\\n  --to VERSION  The version.")
    {'--json': False, '--to': True}
    """
    entries = re.findall(r"^  (-\S+(?: \S+)*)", help_page, re.MULTILINE)
    return {flag: bool(value) for entry in entries for flag, value in re.findall(r"(--[\w-]+)( [^-\s])?", entry)}


def parameters_of(function):
    """List a callable's parameters in order. `default` is None for one that has none."""
    return [
        {"name": p.name, "kind": p.kind.name, "default": None if p.default is p.empty else repr(p.default)}
        for p in inspect.signature(function).parameters.values()
    ]


def settings_model():
    """Return the class of the settings, as Prefect finds it for a deployment's form."""
    from churngate.flows.retrain import retrain

    return get_type_hints(retrain.fn)["settings"]


def leaves(value, path=""):
    """Yield each value in nested JSON with its path. A list's items share one path.

    >>> list(leaves({"rows": {"gate": 9}, "checks": [{"name": "churn"}], "notes": []}))
    [('rows.gate', 9), ('checks[].name', 'churn'), ('notes', [])]
    """
    if value and isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, f"{path}.{key}" if path else key)
    elif value and isinstance(value, list):
        for item in value:
            yield from leaves(item, f"{path}[]")
    else:
        yield path, value


def keys_in(value):
    """List the path of every key in nested JSON, whether it holds a value, an object or a list.

    >>> keys_in({"checks": [{"name": "churn"}], "notes": ["a"]})
    ['checks', 'checks[].name', 'notes']
    """
    paths = [path.split(".") for path, _ in leaves(value)]
    return sorted({".".join(parts[: end + 1]).removesuffix("[]") for parts in paths for end in range(len(parts))})


def names_in_run(run):
    """List the names under which an MLflow run's parameters, tags, metrics and files are logged."""
    folder = Path(unquote(urlsplit(run.info.artifact_uri).path))
    files = [*folder.glob("*"), *folder.glob("model/data/churngate/*.json")]
    return {
        "parameters": sorted(run.data.params),
        "tags": sorted(run.data.tags),
        "metrics": sorted(run.data.metrics),
        "files": sorted(file.relative_to(folder).as_posix() for file in files),
    }
