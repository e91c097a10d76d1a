"""The deferred engine: values, the queue, executors and caches. It knows no op by name."""

from ofjax.engine import job as job, runtime as runtime
from ofjax.engine.counters import Statistics as Statistics, statistics as statistics
from ofjax.engine.explanation import explain as explain
from ofjax.engine.queue import synchronize as synchronize, use_executor as use_executor

job.join(start_xla=lambda: runtime.device_count("cpu"))
