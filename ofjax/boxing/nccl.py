"""OneFlow's switches for NCCL. All are hints: XLA fuses and schedules its own collectives."""


def enable_all_to_all(val: bool = True) -> None:
    """A hint without effect."""
    if not isinstance(val, bool):
        raise TypeError(f"this switch takes True or False, not {val!r}")


def set_stream_num(val: int) -> None:
    """A hint without effect."""
    if not isinstance(val, int) or val < 0:
        raise ValueError(f"this setting takes an int that is not negative, not {val!r}")


allow_fuse_all_gather = enable_all_to_all
allow_fuse_all_reduce = enable_all_to_all
allow_fuse_broadcast = enable_all_to_all
allow_fuse_mixed_ops = enable_all_to_all
allow_fuse_reduce = enable_all_to_all
allow_fuse_reduce_scatter = enable_all_to_all
disable_group_boxing_by_dst_parallel = enable_all_to_all
enable_use_buffer_to_fuse_all_reduce = enable_all_to_all
enable_use_compute_stream = enable_all_to_all
set_fusion_max_ops_num = set_stream_num
set_fusion_threshold_mbytes = set_stream_num
