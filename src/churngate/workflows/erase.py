"""`erase`: remove some people, or some times, from the ledger for good."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.data.splitting.keys import keys_of_ids
from churngate.errors import ChurngateError, SettingsError, listing, pluralize
from churngate.ledger import Ledger
from churngate.ledger.stamps import parse_time
from churngate.model.reading.cells import read_ids
from churngate.progress import say, warn


def erase(settings: Settings, ids: Iterable[object] | None, before: object = None, since: object = None) -> int:
    """Remove the entries that meet every condition given, and return how many. `ids` of None stands for all."""
    if ids is None and before is None and since is None:
        raise SettingsError("nothing is named to erase", "give ids, --before DATE or --since DATE")
    ledger = Ledger.of(settings)
    if not ledger.exists():
        raise ChurngateError(f"there is no ledger at {ledger.place}", "check --name and --ledger")
    layout = ledger.layout()

    def time(given: object, key: str, otherwise: float) -> float:
        if given is None:
            return otherwise
        found, dated = parse_time(str(given), key)
        if layout and dated != layout.dated:
            kind = "dates, such as 2025-03-31" if layout.dated else "numbers"
            raise SettingsError(f"{key}: the ledger's times are {kind}")
        return found

    start, end = time(since, "since", -np.inf), time(before, "before", np.inf)
    texts = None if ids is None else read_ids(pd.Series(list(ids), dtype=object))
    if texts is not None and texts.empty:
        return 0
    count = ledger.erase(None if texts is None else keys_of_ids(texts), start, end)
    say(f"erased {pluralize(count, 'row')} from {ledger.place}")
    if texts is not None and (others := ledger.other_spellings(texts)):
        warn(f"the ledger also has {listing(others)}, with other zeros or letter case; to erase those, name them")
    return count
