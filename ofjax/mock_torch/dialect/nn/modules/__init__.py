"""Where the modules of `torch.nn.modules` differ from those of `oneflow.nn.modules`."""
