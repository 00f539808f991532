"""Check cron lines with the parser that will run them. It is slow to import, so only `up` does this."""

import asyncio

from churngate.config import Settings
from churngate.config.groups.operations import CRON_KEYS
from churngate.errors import SettingsError, shorten

_HINT = 'write minute, hour, day, month and weekday: Mondays at 6 is "0 6 * * 1". "@daily" works too'


def check_crons(settings: Settings) -> None:
    """Refuse a line that Prefect cannot read, that never falls due, or that counts seconds."""
    for key in CRON_KEYS.values():
        if (line := getattr(settings, key)) and (fault := _fault(line, settings.timezone)):
            raise SettingsError(f'{key}: "{shorten(line)}" is not a cron line: {fault}', _HINT)


def _fault(line: str, timezone: str) -> str | None:
    # Prefect takes a sixth field as the seconds, where other schedulers put those first.
    if len(line.split()) != 5 and not line.startswith("@"):
        return f"it needs 5 fields, and has {len(line.split())}"
    from prefect.server.schemas.schedules import CronSchedule

    try:
        asyncio.run(CronSchedule(cron=line, timezone=timezone).get_dates(n=1))
    except ValueError:
        return "Prefect finds no time in it"
    return None
