"""The deferred engine: values, the queue, executors and caches. It knows no op by name."""

from ofjax.engine import job, runtime
from ofjax.engine.counters import Statistics, statistics
from ofjax.engine.explanation import explain
from ofjax.engine.queue import synchronize, use_executor

job.join(start_xla=lambda: runtime.device_count("cpu"))
