"""The initialisers' older names, without an underscore, which published models still use."""

from ofjax.nn import init as _init

constant = _init.constant_
dirac = _init.dirac_
eye = _init.eye_
kaiming_normal = _init.kaiming_normal_
kaiming_uniform = _init.kaiming_uniform_
normal = _init.normal_
orthogonal = _init.orthogonal_
sparse = _init.sparse_
uniform = _init.uniform_
xavier_normal = _init.xavier_normal_
xavier_uniform = _init.xavier_uniform_
