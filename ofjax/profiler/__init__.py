"""Where the time goes, op by op: as a table, and as a trace for Perfetto or XProf."""

from ofjax.profiler.events import Event, Events
from ofjax.profiler.profiler import (
    ProfilerActivity,
    profile,
    range_pop,
    range_push,
    record_function,
    supported_activities,
)
