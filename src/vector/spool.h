/*
 * A temporary file of keys and values, which is written and then read once, in order.
 */
#ifndef STREAMING_SPOOL_H
#define STREAMING_SPOOL_H

#include "vector/record.h"

typedef struct Spool Spool;

/* Up to VECTOR_ROWS items, whose bytes start at 8-byte boundaries. */
typedef struct SpoolItems
{
	Records keys;
	Bytes *values;
} SpoolItems;

/* In a child of "parent".  It must be read to its end in this transaction. */
extern Spool *spool_create(MemoryContext parent);

/* A value may have NULL data, and is read back so. */
extern void spool_write(Spool *spool, uint32 hash, Bytes key, Bytes value);

/* The next items, valid until the next call.  At the end it frees the spool, and returns NULL. */
extern const SpoolItems *spool_read(Spool *spool);

#endif
