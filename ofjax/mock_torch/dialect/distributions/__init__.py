"""What libraries use of `torch.distributions`, beside the distributions themselves."""
