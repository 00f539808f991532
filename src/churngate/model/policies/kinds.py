"""The kinds of policy."""

from . import bands, lists, threshold
from .policy import Policy

# The first whose setting is given, or whose key is stored, is the one. So the default comes last.
KINDS: dict[str, type[Policy]] = {
    kind.kind: kind for kind in (lists.ListPolicy, bands.BandPolicy, threshold.ThresholdPolicy)
}
# How a model decides when nothing says otherwise.
DEFAULT_POLICY = threshold.ThresholdPolicy()
# Every column that some kind adds to the results.
OUTPUT_NAMES = sorted(name for kind in KINDS.values() for name in kind.output_names)
