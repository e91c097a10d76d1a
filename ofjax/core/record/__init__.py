"""OneFlow's path to the messages of an OFRecord file."""
