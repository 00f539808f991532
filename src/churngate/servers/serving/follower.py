"""Keep a model's champion loaded, as the alias moves."""

import threading
import time
from dataclasses import dataclass, replace
from functools import cached_property

from churngate.data.release import Release
from churngate.errors import ChurngateError, cause_of
from churngate.explaining.reasons import Explainer
from churngate.model.predictor import Predictor
from churngate.progress import say, warn
from churngate.servers.serving.board import Board
from churngate.tracking.client import connect
from churngate.tracking.loading import load_version
from churngate.tracking.registry import Registry, Version

_POLL_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 60


@dataclass(frozen=True, repr=False)
class Loaded:
    """A version that is ready to score. A request takes one of these once, so its answer cannot mix two."""

    version: Version
    release: Release

    @property
    def predictor(self) -> Predictor:
        """What scores a request."""
        return self.release.predictor

    @cached_property
    def explainer(self) -> Explainer:
        """What gives a request's rows their reasons."""
        return Explainer.of(self.predictor, self.release.profile)


class Follower:
    """Holds the last champion that could be loaded. It `is_current` if the last look at the alias found that one."""

    def __init__(self, name: str, board: Board) -> None:
        self.name, self._board = name, board
        self.loaded: Loaded | None = None
        self.is_current = False
        self.has_looked = threading.Event()
        self._problem: str | None = None
        self._tried: Version | None = None
        self._pause, self._next_try = 0.0, 0.0

    def is_current_everywhere(self) -> bool:
        """Tell whether it is current, and every other worker has the same version."""
        return self.is_current and len({status.version for status in self._board.living()}) == 1

    def follow(self) -> None:
        """Look at the alias for as long as the process lives."""
        while True:
            self.look()
            self.has_looked.set()
            time.sleep(_POLL_SECONDS)

    def look(self) -> None:
        """Load the champion if it is new. Whatever goes wrong is said once, and the loaded version stays."""
        try:
            registry = Registry(connect(create=False), self.name)
            champion = registry.served()
            self.is_current = self.loaded is not None and self.loaded.version == champion
            if self.is_current:
                self._tried = self._problem = None
            elif self._is_due(champion):
                self._load(registry, champion)
        # A user's model runs its own code as it loads, which may even call `sys.exit`.
        except (Exception, SystemExit) as error:
            self.is_current = False
            problem = str(error) if isinstance(error, ChurngateError) else cause_of(error)
            if problem != self._problem:
                state = f"stays at version {self.loaded.version.number}" if self.loaded else "waits for a champion"
                warn(f"{self.name} {state}: {problem}")
            self._problem = problem

    def _is_due(self, champion: Version) -> bool:
        """Tell whether to try a version now. Loading slows the answers, so each failure doubles the pause."""
        if champion != self._tried:
            self._tried, self._pause = champion, _POLL_SECONDS
        elif time.monotonic() < self._next_try:
            return False
        else:
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._next_try = time.monotonic() + self._pause
        return True

    def _load(self, registry: Registry, champion: Version) -> None:
        release = load_version(registry.client, champion)
        self.loaded = Loaded(champion, replace(release, predictor=release.predictor.for_server()))
        self._board.own.version = champion.number
        self.is_current, self._tried, self._problem = True, None, None
        say(f"{self.name}: serving version {champion.number}")
