"""Where `torch.nn` differs from `oneflow.nn`."""

from ofjax.mock_torch.dialect.nn.modules.batchnorm import (
    SyncBatchNorm as SyncBatchNorm,
)
from ofjax.mock_torch.dialect.nn.modules.container import (
    ParameterDict as ParameterDict,
    ParameterList as ParameterList,
)
from ofjax.mock_torch.dialect.nn.modules.distance import (
    CosineSimilarity as CosineSimilarity,
)
from ofjax.mock_torch.dialect.nn.modules.instancenorm import (
    InstanceNorm1d as InstanceNorm1d,
    InstanceNorm2d as InstanceNorm2d,
    InstanceNorm3d as InstanceNorm3d,
)
from ofjax.mock_torch.dialect.nn.modules.loss import (
    BCELoss as BCELoss,
    BCEWithLogitsLoss as BCEWithLogitsLoss,
    CosineEmbeddingLoss as CosineEmbeddingLoss,
    CrossEntropyLoss as CrossEntropyLoss,
    HingeEmbeddingLoss as HingeEmbeddingLoss,
    KLDivLoss as KLDivLoss,
    L1Loss as L1Loss,
    MarginRankingLoss as MarginRankingLoss,
    MSELoss as MSELoss,
    MultiLabelSoftMarginLoss as MultiLabelSoftMarginLoss,
    NLLLoss as NLLLoss,
    PoissonNLLLoss as PoissonNLLLoss,
    SmoothL1Loss as SmoothL1Loss,
    SoftMarginLoss as SoftMarginLoss,
)
from ofjax.mock_torch.dialect.nn.modules.normalization import (
    RMSNorm as RMSNorm,
)
from ofjax.mock_torch.dialect.nn.modules.pooling import (
    AvgPool2d as AvgPool2d,
    AvgPool3d as AvgPool3d,
    LPPool1d as LPPool1d,
    LPPool2d as LPPool2d,
    LPPool3d as LPPool3d,
    MaxPool1d as MaxPool1d,
    MaxPool2d as MaxPool2d,
    MaxPool3d as MaxPool3d,
)
from ofjax.mock_torch.dialect.nn.modules.sparse import (
    Embedding as Embedding,
)
from ofjax.mock_torch.dialect.nn.modules.transformer import (
    Transformer as Transformer,
    TransformerEncoder as TransformerEncoder,
)
from ofjax.mock_torch.dialect.nn.modules.upsampling import (
    Upsample as Upsample,
    UpsamplingBilinear2d as UpsamplingBilinear2d,
    UpsamplingNearest2d as UpsamplingNearest2d,
)
