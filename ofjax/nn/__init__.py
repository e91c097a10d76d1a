"""Modules, layers and Graphs."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from ofjax.core.absent import absent_from as _absent_from
from ofjax.nn import (
    common_types as common_types,
    functional as functional,
    graph as graph,
    image as image,
    init as init,
    modules as modules,
    optimizer as optimizer,
    parallel as parallel,
    parameter as parameter,
    utils as utils,
)
from ofjax.nn.graph import Graph as Graph
from ofjax.nn.modules.activation import (
    CELU as CELU,
    ELU as ELU,
    GELU as GELU,
    GLU as GLU,
    SELU as SELU,
    Hardshrink as Hardshrink,
    Hardsigmoid as Hardsigmoid,
    Hardswish as Hardswish,
    Hardtanh as Hardtanh,
    LeakyReLU as LeakyReLU,
    LogSigmoid as LogSigmoid,
    LogSoftmax as LogSoftmax,
    Mish as Mish,
    PReLU as PReLU,
    QuickGELU as QuickGELU,
    ReLU as ReLU,
    ReLU6 as ReLU6,
    RReLU as RReLU,
    Sigmoid as Sigmoid,
    SiLU as SiLU,
    Softmax as Softmax,
    Softmax2d as Softmax2d,
    Softmin as Softmin,
    Softplus as Softplus,
    Softshrink as Softshrink,
    Softsign as Softsign,
    SquareReLU as SquareReLU,
    Tanh as Tanh,
    Tanhshrink as Tanhshrink,
    Threshold as Threshold,
)
from ofjax.nn.modules.attention import MultiheadAttention as MultiheadAttention
from ofjax.nn.modules.augmentation import (
    CoinFlip as CoinFlip,
    CropMirrorNormalize as CropMirrorNormalize,
)
from ofjax.nn.modules.batchnorm import (
    BatchNorm1d as BatchNorm1d,
    BatchNorm2d as BatchNorm2d,
    BatchNorm3d as BatchNorm3d,
    FusedBatchNorm1d as FusedBatchNorm1d,
    FusedBatchNorm2d as FusedBatchNorm2d,
    FusedBatchNorm3d as FusedBatchNorm3d,
    SyncBatchNorm as SyncBatchNorm,
)
from ofjax.nn.modules.blocks import (
    Fold as Fold,
    PixelShuffle as PixelShuffle,
    PixelUnshuffle as PixelUnshuffle,
    Unfold as Unfold,
)
from ofjax.nn.modules.container import (
    ModuleDict as ModuleDict,
    ModuleList as ModuleList,
    ParameterDict as ParameterDict,
    ParameterList as ParameterList,
    Sequential as Sequential,
)
from ofjax.nn.modules.conv import (
    Conv1d as Conv1d,
    Conv2d as Conv2d,
    Conv3d as Conv3d,
    ConvTranspose1d as ConvTranspose1d,
    ConvTranspose2d as ConvTranspose2d,
    ConvTranspose3d as ConvTranspose3d,
)
from ofjax.nn.modules.decoders import (
    OFRecordBytesDecoder as OFRecordBytesDecoder,
    OFRecordImageDecoder as OFRecordImageDecoder,
    OFRecordImageDecoderRandomCrop as OFRecordImageDecoderRandomCrop,
    OFRecordImageGpuDecoderRandomCropResize as OFRecordImageGpuDecoderRandomCropResize,
    OFRecordRawDecoder as OFRecordRawDecoder,
)
from ofjax.nn.modules.dense import (
    Bilinear as Bilinear,
    Embedding as Embedding,
    EmbeddingBag as EmbeddingBag,
    Flatten as Flatten,
    Identity as Identity,
    LazyLinear as LazyLinear,
    Linear as Linear,
    Unflatten as Unflatten,
)
from ofjax.nn.modules.dropout import (
    AlphaDropout as AlphaDropout,
    Dropout as Dropout,
    Dropout1d as Dropout1d,
    Dropout2d as Dropout2d,
    Dropout3d as Dropout3d,
)
from ofjax.nn.modules.instancenorm import (
    InstanceNorm1d as InstanceNorm1d,
    InstanceNorm2d as InstanceNorm2d,
    InstanceNorm3d as InstanceNorm3d,
)
from ofjax.nn.modules.loss import (
    BCELoss as BCELoss,
    BCEWithLogitsLoss as BCEWithLogitsLoss,
    CrossEntropyLoss as CrossEntropyLoss,
    CTCLoss as CTCLoss,
    HuberLoss as HuberLoss,
    KLDivLoss as KLDivLoss,
    L1Loss as L1Loss,
    MSELoss as MSELoss,
    MultiLabelSoftMarginLoss as MultiLabelSoftMarginLoss,
    NLLLoss as NLLLoss,
    PoissonNLLLoss as PoissonNLLLoss,
    SmoothL1Loss as SmoothL1Loss,
    SparseSoftmaxCrossEntropy as SparseSoftmaxCrossEntropy,
)
from ofjax.nn.modules.mlp import FusedMLP as FusedMLP
from ofjax.nn.modules.module import Module as Module
from ofjax.nn.modules.normalization import (
    GroupNorm as GroupNorm,
    LayerNorm as LayerNorm,
    LocalResponseNorm as LocalResponseNorm,
    RMSLayerNorm as RMSLayerNorm,
    RMSNorm as RMSNorm,
)
from ofjax.nn.modules.padding import (
    ConstantPad1d as ConstantPad1d,
    ConstantPad2d as ConstantPad2d,
    ConstantPad3d as ConstantPad3d,
    ReflectionPad1d as ReflectionPad1d,
    ReflectionPad2d as ReflectionPad2d,
    ReflectionPad3d as ReflectionPad3d,
    ReplicationPad1d as ReplicationPad1d,
    ReplicationPad2d as ReplicationPad2d,
    ReplicationPad3d as ReplicationPad3d,
    ZeroPad1d as ZeroPad1d,
    ZeroPad2d as ZeroPad2d,
    ZeroPad3d as ZeroPad3d,
)
from ofjax.nn.modules.pooling import (
    AdaptiveAvgPool1d as AdaptiveAvgPool1d,
    AdaptiveAvgPool2d as AdaptiveAvgPool2d,
    AdaptiveAvgPool3d as AdaptiveAvgPool3d,
    AdaptiveMaxPool1d as AdaptiveMaxPool1d,
    AdaptiveMaxPool2d as AdaptiveMaxPool2d,
    AdaptiveMaxPool3d as AdaptiveMaxPool3d,
    AvgPool1d as AvgPool1d,
    AvgPool2d as AvgPool2d,
    AvgPool3d as AvgPool3d,
    LPPool1d as LPPool1d,
    LPPool2d as LPPool2d,
    LPPool3d as LPPool3d,
    MaxPool1d as MaxPool1d,
    MaxPool2d as MaxPool2d,
    MaxPool3d as MaxPool3d,
    MaxUnpool1d as MaxUnpool1d,
    MaxUnpool2d as MaxUnpool2d,
    MaxUnpool3d as MaxUnpool3d,
)
from ofjax.nn.modules.quantization import (
    FakeQuantization as FakeQuantization,
    MinMaxObserver as MinMaxObserver,
    MovingAverageMinMaxObserver as MovingAverageMinMaxObserver,
    QatConv1d as QatConv1d,
    QatConv2d as QatConv2d,
    QatConv3d as QatConv3d,
    Quantization as Quantization,
)
from ofjax.nn.modules.readers import (
    COCOReader as COCOReader,
    OFRecordReader as OFRecordReader,
    RawReader as RawReader,
)
from ofjax.nn.modules.resampling import (
    AffineGrid as AffineGrid,
    GridSample as GridSample,
    Interpolate as Interpolate,
    Upsample as Upsample,
    UpsamplingBilinear2d as UpsamplingBilinear2d,
    UpsamplingNearest2d as UpsamplingNearest2d,
)
from ofjax.nn.modules.rnn import (
    GRU as GRU,
    LSTM as LSTM,
    RNN as RNN,
    GRUCell as GRUCell,
    LSTMCell as LSTMCell,
    RNNBase as RNNBase,
    RNNCell as RNNCell,
    RNNCellBase as RNNCellBase,
)
from ofjax.nn.modules.similarity import (
    CombinedMarginLoss as CombinedMarginLoss,
    CosineEmbeddingLoss as CosineEmbeddingLoss,
    CosineSimilarity as CosineSimilarity,
    HingeEmbeddingLoss as HingeEmbeddingLoss,
    MarginRankingLoss as MarginRankingLoss,
    PairwiseDistance as PairwiseDistance,
    SoftMarginLoss as SoftMarginLoss,
    TripletMarginLoss as TripletMarginLoss,
)
from ofjax.nn.modules.token_reader import GPTIndexedBinDataReader as GPTIndexedBinDataReader
from ofjax.nn.modules.transformer import (
    Transformer as Transformer,
    TransformerDecoder as TransformerDecoder,
    TransformerDecoderLayer as TransformerDecoderLayer,
    TransformerEncoder as TransformerEncoder,
    TransformerEncoderLayer as TransformerEncoderLayer,
)
from ofjax.nn.parallel import DataParallel as DataParallel
from ofjax.nn.parameter import Buffer as Buffer, Parameter as Parameter

OfrecordRawDecoder = OFRecordRawDecoder
OfrecordReader = OFRecordReader

if not _TYPE_CHECKING:
    __getattr__ = _absent_from(__name__)
