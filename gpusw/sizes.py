"""The lengths of chunks and ranges are powers of two, so that shorter ones tile longer ones."""


def floor_power_of_two(limit: float) -> int:
    """The largest that is at most ``limit``, or else 1."""
    return 1 << (max(1, int(limit)).bit_length() - 1)
