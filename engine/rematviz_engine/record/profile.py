"""A long run of pressures in few points."""


def bucket_maxima(values: list[int], buckets: int) -> list[int]:
    """Each bucket keeps its maximum, so no spike is averaged away."""
    count = min(buckets, len(values))
    return [max(values[at * len(values) // count : (at + 1) * len(values) // count]) for at in range(count)]
