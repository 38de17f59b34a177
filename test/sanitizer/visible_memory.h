/*
 * Forced into each file of a sanitized build, so that AddressSanitizer sees the
 * allocations in the extension's memory contexts, and not only their blocks.
 *
 * A context whose blocks are tiny gives all but the smallest chunks a block of
 * their own, straight from malloc().  Only a server built with assertions
 * refuses such sizes.
 */
#ifndef STREAMING_VISIBLE_MEMORY_H
#define STREAMING_VISIBLE_MEMORY_H

#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "utils/memutils.h"

#define TINY_BLOCK 136
#define LARGEST_SHARED_CHUNK 16

#undef AllocSetContextCreate
#define AllocSetContextCreate(parent, name, ...) AllocSetContextCreateInternal(parent, name, 0, TINY_BLOCK, TINY_BLOCK)

/* The server rounds a size up to 8.  Freeing a block undoes this; using it again would not. */
static inline void *
poison_padding(void *chunk, Size size)
{
	if (size > LARGEST_SHARED_CHUNK && strncmp(CurrentMemoryContext->name, "streaming ", strlen("streaming ")) == 0)
		ASAN_POISON_MEMORY_REGION((char *) chunk + size, MAXALIGN(size) - size);
	return chunk;
}

static inline void *
visible_palloc(Size size)
{
	return poison_padding(palloc(size), size);
}

static inline void *
visible_palloc0(Size size)
{
	return poison_padding(palloc0(size), size);
}

#define palloc(size) visible_palloc(size)
#define palloc0(size) visible_palloc0(size)

/*
 * Aggregates keep their states in these.  Including the executor's header here
 * would bring its names into every file, so its declaration is told from a call.
 */
#define CreateStandaloneExprContext(parameters) STANDALONE_CONTEXT_##parameters
#define STANDALONE_CONTEXT_void (CreateStandaloneExprContext)(void)
#define STANDALONE_CONTEXT_ ({                                                                                \
	ExprContext *created = (CreateStandaloneExprContext) ();                                                  \
	MemoryContextDelete(created->ecxt_per_tuple_memory);                                                      \
	created->ecxt_per_tuple_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming expressions", 0); \
	created;                                                                                                  \
})

#endif
