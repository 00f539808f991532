"""One scoring's entries, which the ledger takes all together or not at all."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pandas as pd

from churngate.config.temporary import blaming_temporary_folder
from churngate.errors import ChurngateError
from churngate.ledger.entries import Layout, numbers_of, to_arrow
from churngate.ledger.files import UNFINISHED, Draft, File, Folder
from churngate.ledger.rewriting import remove_replaced
from churngate.model.reading.dates import today
from churngate.progress import warn
from churngate.tables import stores

# No live writer leaves a draft alone for this long.
_STALE_SECONDS = 3600


@contextmanager
def failing_clearly(folder: Folder, verb: str) -> Iterator[None]:
    """Turn a failure of the disk or of the store into an error that names the ledger."""
    try:
        # A store's files are drafted in the temporary folder.
        with blaming_temporary_folder() if folder.is_remote else nullcontext():
            yield
    except OSError as error:
        hint = stores.HINT if folder.is_remote else "check the folder's permissions and the disk's free space"
        raise ChurngateError(f"cannot {verb} the ledger at {folder.place}: {error.strerror or error}", hint) from None


class Recording:
    """Entries on their way into the ledger. `output` is the file that gets the same decisions, if any does."""

    def __init__(self, folder: Folder, draft: Draft, layout: Layout, output: str) -> None:
        self._folder, self._draft, self._layout, self._output = folder, draft, layout, output
        self._recorded = today()
        self._file: File | None = None

    def add(self, entries: pd.DataFrame) -> None:
        """Take some entries. No two of a recording may have the same id and time."""
        with failing_clearly(self._folder, "write"):
            self._draft.add(to_arrow(entries, self._layout, "predict", self._recorded))

    def publish(self) -> None:
        """Put the entries in the ledger now, ahead of their output. If that then fails, they are taken out again."""
        if self._file is None and (file := self._draft.file):
            self._file = file
            with failing_clearly(self._folder, "write"):
                self._folder.put(UNFINISHED + file.name, self._output)
                self._draft.publish()

    def withdraw(self) -> None:
        """Leave the ledger as it was. Where even that fails, the next writer says that this one is unfinished."""
        if self._file:
            with suppress(OSError):
                self._folder.remove(self._file.name)
                self._folder.remove(UNFINISHED + self._file.name)

    def finish(self) -> None:
        """Remove the entries that these replace. Readers pass over them anyway, so a failure loses nothing."""
        if self._file:
            try:
                with failing_clearly(self._folder, "tidy"):
                    self._folder.put(UNFINISHED + self._file.name)
                    remove_replaced(self._folder, self._file)
                    self._folder.remove(UNFINISHED + self._file.name)
            except ChurngateError as error:
                warn(f"{error.message}; the scoring is recorded, and the next one removes the entries that it replaced")


def recover(folder: Folder) -> None:
    """Finish what killed writers left, and say where an output may not agree with the ledger."""
    folder.remove_drafts(time.time() - _STALE_SECONDS)
    for mark in (info.base_name for info in folder.listing() if info.base_name.startswith(UNFINISHED)):
        for file in (file for file in folder.files() if UNFINISHED + file.name == mark):
            times = np.unique(numbers_of(folder.read(file, ["time"])["time"]))
            flag = f' with --at "{Layout(dated=file.dated).text(times[0])}"' if len(times) == 1 else ""
            remove_replaced(folder, file)
            if output := folder.get(mark):
                warn(
                    f"an earlier scoring was stopped after it was recorded, so {output} may not hold its decisions; "
                    f"to make the two agree, score that table again{flag}, unless this run does so"
                )
        folder.remove(mark)
