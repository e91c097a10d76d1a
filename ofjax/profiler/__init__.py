"""Where the time goes, op by op: as a table, and as a trace for Perfetto or XProf."""

from ofjax.profiler.events import Event as Event, Events as Events
from ofjax.profiler.profiler import (
    ProfilerActivity as ProfilerActivity,
    profile as profile,
    range_pop as range_pop,
    range_push as range_push,
    record_function as record_function,
    supported_activities as supported_activities,
)
