"""Where OneFlow's libraries find the broadcast of a Python object."""

from ofjax.core.shipping import broadcast_object

_broadcast_py_object = broadcast_object
