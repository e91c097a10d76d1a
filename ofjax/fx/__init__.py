"""A model as a list of calls that can be read and changed. Speed needs none of this."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.fx.graph import Graph as Graph, Node as Node
from ofjax.fx.graph_module import GraphModule as GraphModule
from ofjax.fx.proxy import Proxy as Proxy, TraceError as TraceError
from ofjax.fx.tracing import Tracer as Tracer, symbolic_trace as symbolic_trace

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
