"""`flow.*` by family: OneFlow's signatures and checks, written once for functions and methods."""
