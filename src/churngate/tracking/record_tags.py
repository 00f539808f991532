"""Keep a version's record in tags that any MLflow server takes."""

import json
from collections.abc import Mapping
from typing import Any

# The most that an MLflow 2 server takes in a tag or a description.
LONGEST_TEXT = 5000
_RECORD = "churngate.record"


def to_tags(record: Mapping[str, Any]) -> dict[str, str]:
    """Return the record as a tag of JSON. If that has no room, its longest keys are spread over numbered tags."""
    kept, moved = dict(record), {}
    while len(json.dumps(kept)) > LONGEST_TEXT:
        key = max(kept, key=lambda key: len(json.dumps(kept[key])))
        moved[key] = kept.pop(key)
    rest = json.dumps(moved) if moved else ""
    parts = [rest[start : start + LONGEST_TEXT] for start in range(0, len(rest), LONGEST_TEXT)]
    return {_RECORD: json.dumps(kept)} | {f"{_RECORD}.{number:03}": part for number, part in enumerate(parts, 1)}


def from_tags(tags: Mapping[str, str]) -> dict[str, Any]:
    """Return the record in a version's tags. It is empty where churngate did not register the version."""
    rest = "".join(tags[key] for key in sorted(tags) if key.startswith(f"{_RECORD}."))
    return json.loads(tags.get(_RECORD, "{}")) | json.loads(rest or "{}")
