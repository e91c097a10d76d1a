"""Where `torch.nn` differs from `oneflow.nn`."""
