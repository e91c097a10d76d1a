"""Modules, layers and Graphs."""

from ofjax.nn import functional, init, optimizer, utils
from ofjax.nn.graph import Graph
from ofjax.nn.modules.activation import (
    ELU,
    GELU,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    Mish,
    PReLU,
    ReLU,
    ReLU6,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from ofjax.nn.modules.attention import MultiheadAttention
from ofjax.nn.modules.batchnorm import BatchNorm1d, BatchNorm2d, BatchNorm3d
from ofjax.nn.modules.container import (
    ModuleDict,
    ModuleList,
    ParameterDict,
    ParameterList,
    Sequential,
)
from ofjax.nn.modules.conv import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from ofjax.nn.modules.dense import Embedding, Flatten, Identity, Linear
from ofjax.nn.modules.dropout import Dropout, Dropout1d, Dropout2d, Dropout3d
from ofjax.nn.modules.loss import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    CTCLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    MultiLabelSoftMarginLoss,
    NLLLoss,
    PoissonNLLLoss,
    SmoothL1Loss,
    SparseSoftmaxCrossEntropy,
)
from ofjax.nn.modules.mlp import FusedMLP
from ofjax.nn.modules.module import Module
from ofjax.nn.modules.normalization import GroupNorm, LayerNorm, RMSNorm
from ofjax.nn.modules.pooling import (
    AdaptiveAvgPool1d,
    AdaptiveAvgPool2d,
    AdaptiveAvgPool3d,
    AvgPool1d,
    AvgPool2d,
    AvgPool3d,
    MaxPool1d,
    MaxPool2d,
    MaxPool3d,
)
from ofjax.nn.modules.quantization import (
    FakeQuantization,
    MinMaxObserver,
    MovingAverageMinMaxObserver,
    QatConv1d,
    QatConv2d,
    QatConv3d,
    Quantization,
)
from ofjax.nn.modules.resampling import AffineGrid, GridSample, Interpolate, Upsample
from ofjax.nn.modules.rnn import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from ofjax.nn.modules.similarity import (
    CombinedMarginLoss,
    CosineEmbeddingLoss,
    CosineSimilarity,
    HingeEmbeddingLoss,
    MarginRankingLoss,
    PairwiseDistance,
    SoftMarginLoss,
    TripletMarginLoss,
)
from ofjax.nn.modules.transformer import (
    Transformer,
    TransformerDecoder,
    TransformerDecoderLayer,
    TransformerEncoder,
    TransformerEncoderLayer,
)
from ofjax.nn.parameter import Parameter
