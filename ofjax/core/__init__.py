"""Tensors, views, the tape and the dispatcher: what every op goes through."""
