/*
 * What a worker asks of the C library's allocator.
 */
#ifndef STREAMING_ALLOCATOR_H
#define STREAMING_ALLOCATOR_H

/* Keeps what one batch frees for the next, which would otherwise fault the same pages in again. */
extern void allocator_keep_freed_memory(void);

/* Gives it back to the system. */
extern void allocator_release_freed_memory(void);

#endif
