"""How the compiled kernels share out large bags.

A bag is cut into chunks of one length, counted from its first row, so that one huge bag fills the machine. The
first chunk's share of the mean goes to the result. A later chunk, starting at row r, goes to slot r // length of a
spare buffer, which no other later chunk can claim. A second pass adds each bag's slots in order, in float64. This
needs no table of chunks and no atomics, so results repeat exactly.
"""

__all__ = ["chunk_length"]


def chunk_length(num_points: int) -> int:
    """Return the rows in a chunk: 1,024, or as many more as keep the spare buffer within 4,096 slots."""
    return max(1024, 1 << (num_points // 4096).bit_length())
