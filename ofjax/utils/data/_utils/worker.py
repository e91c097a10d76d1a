"""OneFlow's path to what a worker uses."""

from ofjax.utils.data.worker import (
    ExceptionWrapper as ExceptionWrapper,
    get_worker_info as get_worker_info,
)
