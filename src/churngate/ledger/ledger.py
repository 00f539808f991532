"""One model's ledger: all that can be asked of it, and done to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from itertools import pairwise
from typing import Self, TypeVar

import numpy as np
import pandas as pd

from churngate.config import Settings
from churngate.config.environment import home
from churngate.config.outputs import resolved
from churngate.data.splitting.keys import Keys
from churngate.errors import ChurngateError, DataError, SettingsError
from churngate.ledger import rewriting
from churngate.ledger.entries import (
    CELL,
    COLUMNS,
    Layout,
    as_scored,
    as_stored,
    from_arrow,
    loosely,
    no_entries,
    numbers_of,
    to_arrow,
)
from churngate.ledger.files import Draft, File, Folder, layout_of
from churngate.ledger.lock import locked
from churngate.ledger.lookup import last_entries
from churngate.ledger.recording import Recording, failing_clearly, recover
from churngate.ledger.rewriting import STAMPED, are_replaced
from churngate.model.reading.cells import Flags, Floats, id_keys
from churngate.model.reading.dates import today
from churngate.progress import say

T = TypeVar("T")
_PATIENCE_SECONDS, _MOST_TRIES = 1800, 5


@dataclass(frozen=True)
class Ledger:
    """The entries of one model. A time is a float: days since 1970, or a number on the time column's own scale."""

    folder: Folder

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Return the ledger that the settings name. It need not exist yet."""
        place = resolved(settings.ledger).rstrip("/") if settings.ledger else home() / "ledger"
        if settings.ledger and settings.data and f"{place}/".startswith(f"{resolved(settings.data).rstrip('/')}/"):
            raise SettingsError(f"the ledger would be inside the table {settings.data}", "choose another --ledger")
        return cls(Folder(f"{place}/{settings.model_name}"))

    @property
    def place(self) -> str:
        """Its folder or its address."""
        return self.folder.place

    def exists(self) -> bool:
        """Tell whether anything was ever written there."""
        with failing_clearly(self.folder, "read"):
            return bool(self.folder.listing())

    def layout(self) -> Layout | None:
        """Return the layout of the newest entries, or None where nothing has been recorded."""

        def newest(files: list[File]) -> Layout | None:
            if not files:
                return None
            with self.folder.opened(files[0]) as parquet:
                return layout_of(parquet)

        return self._reading(newest)

    def read(
        self,
        columns: Iterable[str] = COLUMNS,
        start: float | None = None,
        end: float | None = None,
        cells: bool = False,
        keys: Keys | None = None,
    ) -> pd.DataFrame:
        """Return the entries from `start` up to and including `end`, in order of time. `keys` chooses some ids."""
        columns = list(columns)
        low, high = -np.inf if start is None else start, np.inf if end is None else end

        def chosen(entries: pd.DataFrame) -> Flags:
            within = entries["time"].between(low, high)
            return (within if keys is None else within & entries["key"].isin(keys)).to_numpy()

        def read(files: list[File]) -> pd.DataFrame:
            files = [file for file in files if file.start <= high and low < file.end]
            return _standing([self._entries(file, columns, cells, chosen) for file in files], files)

        found = self._reading(read)
        return found[[*columns, *(name for name in found if name.startswith(CELL) and name not in columns)]]

    def last_scoring(self, before: float, columns: Iterable[str] = COLUMNS, cells: bool = False) -> pd.DataFrame:
        """Return the entries of tables, not of a server, at the latest time before another."""

        def latest(files: list[File]) -> float:
            found = -np.inf
            for file in files:
                if file.source == "predict" and file.start < before and found < file.end:
                    times = numbers_of(self.folder.read(file, ["time"])["time"])
                    found = times[times < (as_stored(before) if file.dated else before)].max(initial=found)
            return found

        columns, time = list(columns), self._reading(latest)
        entries = self.read(dict.fromkeys([*columns, "source"]), time, time, cells)
        entries = entries[entries["source"] == "predict"].reset_index(drop=True)
        return entries if "source" in columns else entries.drop(columns="source")

    def last_table_size(self) -> int | None:
        """Return the number of rows in the newest table that was recorded, if there is one."""

        def size(files: list[File]) -> int | None:
            if (file := next((file for file in files if file.source == "predict"), None)) is None:
                return None
            with self.folder.opened(file) as parquet:
                return parquet.metadata.num_rows

        return self._reading(size)

    def count_of_last_day(self) -> int:
        """Count the entries of the 24 hours up to the latest one or, where times are numbers, of the latest time."""
        if not (files := self._reading(list)):
            return 0
        times = self.read(["time"], start=files[0].end - 2)["time"]
        return int((times > times.max() - 1 if files[0].dated else times == times.max()).sum())

    def newest(self, rows: int, recorded_after: float | None = None) -> pd.DataFrame:
        """Return up to so many of the newest rows, as a table that a predictor can score. It may have none.

        Rows that were recorded without some of the newest ones' columns are left out.
        """
        after = -np.inf if recorded_after is None else recorded_after

        def newest(files: list[File]) -> pd.DataFrame:
            found, layout = pd.DataFrame(), Layout()
            for file in files:
                if len(found) >= rows and (found["time"] >= file.end).all():
                    break
                part = self._entries(file, ["id"], True, lambda entries: _newest(entries, rows, after))
                if len(part) and found.empty:
                    with self.folder.opened(file) as parquet:
                        found, layout = part, layout_of(parquet)
                elif len(part) and set(found) <= set(part):
                    found = pd.concat([found, part[list(found)]], ignore_index=True)
                if len(found):
                    found = found[~are_replaced(found)]
                    found = found[_newest(found, rows, after)]
            return as_scored(found.sort_values("time", kind="stable"), layout) if len(found) else pd.DataFrame()

        return self._reading(newest)

    def last_before(self, keys: Keys, times: Floats | float, yes_within: float = np.inf) -> pd.DataFrame:
        """Return, for each row, its id's last entry before the row's time. Ask once for a whole table.

        The columns are `lookup.LAST` and `last_yes`, the time of the id's last yes if that is no more than
        `yes_within` ago. All but `held` are floats, and all are NaN where there is no such entry.
        """
        each = np.broadcast_to(np.asarray(times, np.float64), len(keys))

        def last(files: list[File]) -> pd.DataFrame:
            stored = as_stored(each) if files and files[0].dated else each
            return last_entries(self.folder, files, keys, stored, yes_within)

        return self._reading(last)

    def other_spellings(self, ids: pd.Series) -> list[str]:
        """Return the recorded ids that differ from some of these only in leading zeros or letter case."""
        loose, exact = loosely(ids), id_keys(ids)

        def alike(files: list[File]) -> list[str]:
            found = set[str]()
            for file in files:
                recorded = self.folder.read(file, ["id"]).to_pandas()["id"].dropna()
                recorded = recorded[loosely(recorded).isin(loose)]
                found.update(recorded[~id_keys(recorded).isin(exact)])
            return sorted(found)

        return self._reading(alike)

    @contextmanager
    def recording(self, layout: Layout = Layout(), output: str = "") -> Iterator[Recording]:  # noqa: B008
        """Record a scoring, which replaces any entries for the same ids and times. Other scorings wait meanwhile."""
        with self._locked(), Draft(self.folder, layout, "predict") as draft:
            _check_kind_of_time(self._reading(list), layout, self.place)
            recording = Recording(self.folder, draft, layout, output)
            try:
                yield recording
                recording.publish()
            except BaseException:
                recording.withdraw()
                raise
            recording.finish()

    def append(self, entries: pd.DataFrame, layout: Layout = Layout()) -> None:  # noqa: B008
        """Add a server's entries as one file, without waiting for any other writer. Now and then, merge such files.

        They count as `recorded` now, unless they have that column.
        """
        entries = entries.assign(recorded=entries.get("recorded", today())).sort_values("recorded", kind="stable")
        entries = entries.drop_duplicates(rewriting.IDENTITY, keep="last")
        with failing_clearly(self.folder, "write"), Draft(self.folder, layout, "serve") as draft:
            self.folder.make()
            _check_kind_of_time(files := self.folder.files(), layout, self.place)
            draft.add(to_arrow(entries, layout, "serve", entries["recorded"].to_numpy()))
            draft.publish()
        if rewriting.files_to_merge(files):
            # The entries are safe. If the lock is taken or merging fails, the next call tries again.
            with suppress(OSError, ChurngateError), locked(self.folder, 0):
                rewriting.merge(self.folder, rewriting.files_to_merge(self.folder.files()))

    def erase(self, keys: Keys | None = None, start: float = -np.inf, end: float = np.inf) -> int:
        """Remove the entries from `start` to before `end`, of some ids or of all, and return how many."""

        def chosen(entries: pd.DataFrame) -> Flags:
            within = entries["time"].between(start, end, inclusive="left")
            return (within if keys is None else within & entries["key"].isin(keys)).to_numpy()

        with self._locked(), failing_clearly(self.folder, "write"):
            self.folder.remove_drafts(np.inf)
            files = [file for file in self.folder.files() if file.start < end and start < file.end]
            return rewriting.remove_where(self.folder, files, chosen)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with ExitStack() as stack:
            with failing_clearly(self.folder, "write"):
                self.folder.make()
                stack.enter_context(_waiting_for_lock(self.folder))
                recover(self.folder)
            yield

    def _reading(self, read: Callable[[list[File]], T]) -> T:
        """Read the files, and start again where a writer replaces one meanwhile."""
        with failing_clearly(self.folder, "read"):
            for _ in range(_MOST_TRIES - 1):
                with suppress(FileNotFoundError):
                    return read(self.folder.files())
            return read(self.folder.files())

    def _entries(
        self, file: File, columns: list[str], cells: bool, chosen: Callable[[pd.DataFrame], Flags]
    ) -> pd.DataFrame:
        with self.folder.opened(file) as parquet:
            names = [name for name in parquet.schema_arrow.names if cells and name.startswith(CELL)]
            names = list(dict.fromkeys([*STAMPED, *columns, *names]))
            wanted = chosen(from_arrow(parquet.read(STAMPED)))
            parts, done = [], 0
            for group in range(parquet.num_row_groups):
                own = wanted[done : (done := done + parquet.metadata.row_group(group).num_rows)]
                if own.any():
                    parts.append(from_arrow(parquet.read_row_group(group, names).filter(own)))
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()


def _standing(parts: list[pd.DataFrame], files: list[File]) -> pd.DataFrame:
    """Return the entries of some files in order of time, without any that were replaced and are not yet removed."""
    entries = pd.concat([part for part in reversed(parts) if len(part)] or [from_arrow(no_entries())])
    if any(one.overlaps(other) for one, other in pairwise(files)):
        entries = entries[~are_replaced(entries)]
    if not entries["time"].is_monotonic_increasing:
        entries = entries.sort_values("time", kind="stable")
    return entries.reset_index(drop=True)


def _newest(entries: pd.DataFrame, rows: int, recorded_after: float) -> Flags:
    """Choose among rows of one time by their keys, which is as good as at random: a file may be sorted by anything."""
    allowed = np.flatnonzero(entries["recorded"].to_numpy() > recorded_after)
    chosen = np.zeros(len(entries), dtype=bool)
    # The lowest bits of a key have no bearing on the split that its id was in.
    order = np.lexsort((entries["key"].to_numpy()[allowed].astype(np.uint32), -entries["time"].to_numpy()[allowed]))
    chosen[allowed[order[:rows]]] = True
    return chosen


def _check_kind_of_time(files: list[File], layout: Layout, place: str) -> None:
    if files and files[0].dated != layout.dated:
        kinds = ("numbers", "dates")
        raise DataError(
            f"the times in the ledger at {place} are {kinds[files[0].dated]}, and these are {kinds[layout.dated]}",
            f"give --at one of those {kinds[files[0].dated]}, or start another ledger with --ledger",
        )


@contextmanager
def _waiting_for_lock(folder: Folder) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(locked(folder, 2))
        except TimeoutError:
            say("waiting for another run that is writing the ledger")
            try:
                stack.enter_context(locked(folder, _PATIENCE_SECONDS))
            except TimeoutError:
                message = f"another run has been writing the ledger at {folder.place} for {_PATIENCE_SECONDS // 60} min"
                raise ChurngateError(message, "run again once it has ended") from None
        yield
