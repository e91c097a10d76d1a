"""What lies behind the readers and decoders in `nn`. All of it runs on the host, in threads."""
