"""The DataPipes that are streams."""
