"""Switches for matrix products on a GPU."""

from ofjax.backends.switch import Switch


class _Products:
    """Set these as attributes of `flow.backends.cuda.matmul`.

    Attributes:
        allow_tf32: Whether float32 operands may be rounded to a mantissa of 10 bits.
        allow_fp16_reduced_precision_reduction: A hint. Sums are always kept in float32.
    """

    allow_tf32 = Switch("tf32_products")
    allow_fp16_reduced_precision_reduction = True


matmul = _Products()
