"""Where the score flow may write. Whoever fills in a form may not know what the project's folder holds."""

from contextlib import closing

from churngate.config import Reading, Settings
from churngate.config.groups.scores import MOST_REASONS
from churngate.config.outputs import check_output, project_inputs, resolved
from churngate.errors import ChurngateError, SettingsError
from churngate.explaining.reasons import reason_names
from churngate.model.policies.kinds import OUTPUT_NAMES
from churngate.tables import read_batches, stores
from churngate.tasks.step import step

_RESULTS = {"probability", "decision", "held", "value_at_risk", "expected_gain", "previous", "control", *OUTPUT_NAMES}
_RESULTS |= set(reason_names(MOST_REASONS))


@step
def check_place(output: str, settings: Settings, project: Settings | None) -> None:
    """Stop where the scores would replace a file that must stay. Only a deployment's run has a `project`."""
    check_output(output, "output", project_inputs(settings, project or settings))
    own = project and project.score_output
    if project and not (own and resolved(own) == resolved(output)):
        _check_holds_only_scores(output)


def _check_holds_only_scores(output: str) -> None:
    """Stop where a file exists, and has any other columns than those that `predict` writes."""
    try:
        if not stores.exists(output):
            return
        with closing(read_batches(output, Reading())) as batches:  # type: ignore[type-var]
            names = list(next(batches).frame)
    except (ChurngateError, OSError):
        names = []
    results = names if names[:1] == ["probability"] else names[1:]
    if results[:2] != ["probability", "decision"] or "held" not in results or not set(results) <= _RESULTS:
        raise SettingsError(
            f"{output} exists, and a form replaces only a file that holds nothing but churngate's scores",
            "choose another name for the output",
        )
