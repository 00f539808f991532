"""The settings for what comes with each score."""

from churngate.config.strict import Group, setting

MOST_REASONS = 100


class ScoreSettings(Group):
    """What `predict` and the server add to their results."""

    heading, in_digest = "Scores", False

    reasons: int = setting(
        0, "Give each row the K columns that raise its probability most.", "K", ge=0, le=MOST_REASONS
    )
