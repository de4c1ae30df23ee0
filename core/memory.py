"""Keeps the C library's allocator from holding on to memory that nothing uses."""

import ctypes

M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Otherwise each thread gets a heap of its own, which stays as large as the most that the thread ever held."""
    ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """After work that is done once, such as loading a model. Memory that is needed again costs page faults."""
    ctypes.CDLL(None).malloc_trim(0)
