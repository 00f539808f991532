"""Settings, the file that holds them, and the process's environment."""

from .groups.reading import Reading
from .settings import Settings

__all__ = ["Reading", "Settings"]
