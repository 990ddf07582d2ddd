"""What a server accepts and how long it lets a job run. Each field is set by FAIRWHY_<FIELD>."""

from dataclasses import dataclass, fields

import psutil

from evaluation import settings


@dataclass(frozen=True)
class Limits:
    max_parameters: float = 2e9
    max_model_gb: float = 10
    max_queue: float = 50
    max_daily_submissions: float = 20  # from one address
    max_attempts: float = 3
    retry_seconds: float = 30  # doubled with each attempt
    lease_seconds: float = 30
    job_hours: float = 24
    job_memory_gb: float = round(0.75 * psutil.virtual_memory().total / 10**9, 1)
    disk_gb: float = 50  # for submitted models' files

    @classmethod
    def from_environment(cls) -> "Limits":
        defaults = cls()
        return cls(*(settings.number(f"FAIRWHY_{f.name.upper()}", getattr(defaults, f.name)) for f in fields(cls)))
