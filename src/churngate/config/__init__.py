"""Settings, the file that holds them, and the process's environment."""

from .settings import Reading, Settings

__all__ = ["Reading", "Settings"]
