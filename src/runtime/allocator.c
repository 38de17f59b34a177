/*
 * What a worker asks of the C library's allocator.  Only glibc is asked.
 */
#include "postgres.h"

#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "runtime/allocator.h"

/* The most that glibc will serve from its heap. */
#define LARGEST_KEPT_BLOCK (32 * 1024 * 1024)
#define MOST_KEPT (256 * 1024 * 1024)

void
allocator_keep_freed_memory(void)
{
#ifdef __GLIBC__
	mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK);
	mallopt(M_TRIM_THRESHOLD, MOST_KEPT);
#endif
}

void
allocator_release_freed_memory(void)
{
#ifdef __GLIBC__
	malloc_trim(0);
#endif
}
