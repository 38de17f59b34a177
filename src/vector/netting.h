/*
 * Netting: gathers weighted rows, and gives back their net change, removals first.
 *
 * Rows cancel only if their bytes are the same.  A row may come back in several
 * parts, but never as both a removal and an addition.  Past a limit of memory,
 * rows wait in temporary files.
 */
#ifndef STREAMING_NETTING_H
#define STREAMING_NETTING_H

#include "nodes/bitmapset.h"

#include "vector/vector.h"

typedef struct Netting Netting;

/* Lives in the current context, across transactions. */
extern Netting *netting_create(TupleDesc desc);

/* The same for only some columns, counted from 0.  The others come back without values. */
extern Netting *netting_create_for(TupleDesc desc, const Bitmapset *columns);

/* The limit is maintenance_work_mem until this is called. */
extern void netting_set_limit(Netting *netting, int64 bytes);

/* Holds all that grows.  It may be given another parent that lasts as long as the netting. */
extern MemoryContext netting_context(const Netting *netting);

/* The rows may have further columns, which are ignored. */
extern void netting_add(Netting *netting, const Rows *rows);
extern RowConsumer *netting_input(Netting *netting);

/* Call both, in this order and in the transaction that added the rows.  The second leaves it empty. */
extern void netting_drain_removals(Netting *netting, RowConsumer *output);
extern void netting_drain_additions(Netting *netting, RowConsumer *output);

static inline void
netting_drain(Netting *netting, RowConsumer *output)
{
	netting_drain_removals(netting, output);
	netting_drain_additions(netting, output);
}

/* In place of those, where order does not matter.  Rows that arrived together then tend to stay so. */
extern void netting_drain_mixed(Netting *netting, RowConsumer *output);

/* Forgets what a transaction that failed has left in it. */
extern void netting_reset(Netting *netting);

#endif
