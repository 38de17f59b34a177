/*
 * Values as a restore would leave them.
 *
 * A dump holds a table as text, but state as bytes.  Text keeps neither the
 * bits of a NaN nor an array's unused bitmap of NULLs, and a removed row must
 * have the bytes that it had when it was added.
 */
#ifndef STREAMING_CANONICAL_H
#define STREAMING_CANONICAL_H

#include "vector/vector.h"

/* Replaces the values that a restore would change by copies in the current context. */
extern void vector_make_canonical(Vector vector, int count, Oid type);

#endif
