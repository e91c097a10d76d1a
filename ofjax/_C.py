"""The names under which OneFlow's own libraries reach some ops."""

from ofjax.functions.pointwise import frac, frac_

__all__ = ["frac", "frac_"]
