"""Give the system back the memory that a retrain no longer uses."""

import pyarrow as pa


def release_freed_memory() -> None:
    """Without this, the space of many freed columns stays with the process, and a large matrix is added on top."""
    pa.default_memory_pool().release_unused()
    # This is the C library's heap, which NumPy uses.
    pa.system_memory_pool().release_unused()
