"""Fresh rows that have moved away from those that the champion was made for."""

from collections.abc import Iterator

from churngate.config import Settings
from churngate.data.profile.distance import Distance
from churngate.errors import listing
from churngate.findings.finding import Finding


def find_drift(distance: Distance, _: Settings) -> Iterator[Finding]:
    """Name the columns that are past the limit, and the probabilities if they are."""
    if drifted := tuple(feature.column for feature in distance.features if feature.breach):
        yield Finding("drift", drifted, f"drift in {listing(drifted, 5)}")
    if distance.scores.breach:
        yield Finding("drift", (), "drift in the probabilities")
