/*
 * Memory for large arrays that are read at random.
 */
#ifndef STREAMING_HUGE_PAGES_H
#define STREAMING_HUGE_PAGES_H

#include <sys/mman.h>

#define HUGE_PAGE_SIZE (2 * 1024 * 1024)

/*
 * Allocates zeroes, in huge pages if the kernel will: they spare most page
 * faults, and the TLB miss that would come with each cache miss.
 */
static inline void *
huge_pages_allocate(MemoryContext context, Size size)
{
	char *memory = MemoryContextAllocHuge(context, size);

#ifdef MADV_HUGEPAGE
	uintptr_t first = TYPEALIGN(HUGE_PAGE_SIZE, memory);
	uintptr_t end = TYPEALIGN_DOWN(HUGE_PAGE_SIZE, memory + size);

	if (first < end)
		(void) madvise((void *) first, end - first, MADV_HUGEPAGE);
#endif
	return memset(memory, 0, size);
}

#endif
