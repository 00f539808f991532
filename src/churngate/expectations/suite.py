"""A suite as it is stored: Great Expectations' own JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from churngate.data.dataset import Dataset
from churngate.errors import SettingsError

Suite = dict[str, Any]

FORMAT = 2
_FOLDER = Path("expectations")
# The description of each drafted expectation, by which format 1 knows it, so none may be reworded. One that stops a
# run has its sign, in the words that the search for damage uses too. The others warn.
DRAFTED = {
    "the export may be cut short": "short",
    "the model was trained on it": "absent",
    "the labels may be swapped": "swapped",
    "the column has gone empty": "missing",
    "its unit may have changed": "rescaled",
    "the table has shrunk": None,
    "the positive rate has moved": None,
    "more values are missing": None,
    "there are new categories": None,
    "the range is wider": None,
}


def new_suite(expectations: list[dict[str, Any]]) -> Suite:
    """Wrap expectations as a suite."""
    return {"name": "churngate", "expectations": expectations, "meta": {"churngate_format": FORMAT}}


def upgraded(suite: Suite) -> list[Any]:
    """Return a suite's expectations as today's format marks them. One that was written elsewhere has no format."""
    stored_format = (suite.get("meta") or {}).get("churngate_format")
    if (stored_format or FORMAT) > FORMAT:
        raise SettingsError("the suite was written by a newer churngate", "upgrade churngate")

    def marked(expectation: Any) -> Any:
        match expectation:
            case {"meta": {"as_read": _}}:
                return expectation
            case {"description": str(description)} if description in DRAFTED:
                return expectation | {"meta": {"as_read": True}}
            case dict() if stored_format == 1:
                # In format 1 a user's rule ran on the cells as read too.
                return expectation | {"meta": {"was_as_read": True}}
        return expectation

    return [marked(one) if stored_format in (None, 1) else one for one in suite["expectations"]]


def positive_column(dataset: Dataset) -> str:
    """Return the name of the extra 0/1 column through which a suite sees the positive rate."""
    return f"{dataset.contract.target} is positive"


def texts_in(value: Any) -> Iterator[str]:
    """Yield each text in a value of JSON, however deep it lies. Keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from texts_in(item)


def default_path(name: str) -> Path:
    """Return where a project keeps its editable suite. In a clone of churngate, `expectations` is the package's."""
    is_package = _FOLDER.resolve().parent.name == "churngate" and (_FOLDER / Path(__file__).name).exists()
    return (Path("suites") if is_package else _FOLDER) / f"{name}.json"


def users_suite(file: str | None, name: str) -> Suite | None:
    """Return the suite in `file`, or else the one that the user keeps for a name, if there is one."""
    # A suite that was once written through a clone's link still counts.
    kept = (path for path in (default_path(name), _FOLDER / f"{name}.json") if path.exists())
    if not (path := Path(file) if file else next(kept, None)):
        return None
    try:
        suite = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise SettingsError(
            f"cannot read the suite {path}: {error}", "correct it, or draft it again with `churngate init`"
        ) from None
    if not isinstance(suite, dict) or not isinstance(suite.get("expectations"), list):
        raise SettingsError(f'the suite {path} has no list named "expectations"')
    return suite


def suite_text(suite: Suite) -> str:
    """Return a suite as JSON with an expectation to a line, which is how it is easiest to edit."""
    lines = ",\n".join(f"    {json.dumps(expectation, ensure_ascii=False)}" for expectation in suite["expectations"])
    head = "".join(f'  "{key}": {json.dumps(suite[key])},\n' for key in ("name", "meta"))
    return f'{{\n{head}  "expectations": [\n{lines}\n  ]\n}}\n'
