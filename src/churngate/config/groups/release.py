"""The settings of one release."""

from churngate.config.strict import Group, Text, setting


class ReleaseSettings(Group):
    """What concerns today's run alone, so a backtest takes none. A challenger and a population count by content."""

    heading, in_digest = "This release", False

    dry_run: bool = setting(False, "Give the verdict and the report, and register nothing.", essential=True)
    sign_off: bool = setting(False, "Register a challenger that passes, and leave the alias for `approve`.")
    population: str | None = setting(
        None, "The rows that will be scored; churn is counted on them. Default: `score_data`.", "FILE"
    )
    catch_up: bool = setting(False, "With no new data, spend another budget on the champion's held decisions.")
    change_policy: bool = setting(
        False, "Let the threshold, list or bands differ from the champion's, outside the budget."
    )
    retarget: bool = setting(False, "Let a model of another target, or of a renamed one, replace the champion.")
    suite: str | None = setting(None, "Suite file. Default: expectations/NAME.json, if it exists.", "FILE")
    challenger: str | None = setting(
        None, "Gate this instead of training: an MLflow URI or folder, whose code is run, or column:NAME.", "MODEL"
    )
    unseen: Text | None = setting(
        None, "Column that marks the rows that `challenger` was not trained on.", "COL", needs=("challenger",)
    )
    champion_scores: Text | None = setting(None, "Column of logged scores to stand in for the champion.", "COL")
