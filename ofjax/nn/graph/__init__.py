"""`nn.Graph`: a step that is recorded once, and then runs as one XLA program."""

from ofjax.nn.graph import proxy as proxy
from ofjax.nn.graph.graph import Graph as Graph
from ofjax.nn.graph.graph_block import GraphModule as GraphModule, GraphTensor as GraphTensor
from ofjax.nn.graph.graph_config import GraphConfig as GraphConfig
