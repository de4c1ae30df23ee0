"""Training pictures of any parts in any surroundings, pasted together in 2-D: cruder than the heap, but far wider."""
