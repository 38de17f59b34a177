/*
 * Puts weighted rows in the order of a number, in bounded memory.
 */
#ifndef STREAMING_KEPT_SORTER_H
#define STREAMING_KEPT_SORTER_H

#include "vector/vector.h"

typedef struct KeptSorter KeptSorter;

/* Lives in the current context.  A sort takes "memory", and resets it. */
extern KeptSorter *kept_sorter_create(TupleDesc columns, MemoryContext memory);

/* A sort begins and is drained in one transaction. */
extern void kept_sorter_begin(KeptSorter *sorter, int64 memory_bytes);
extern void kept_sorter_add(KeptSorter *sorter, const Rows *rows, const int64 *numbers);
extern void kept_sorter_drain(KeptSorter *sorter, RowConsumer *output);

#endif
