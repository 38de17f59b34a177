/*
 * The partitions of a store that this process holds, as one store.
 *
 * A call's keys are dealt to the parts, and must all belong to parts that are
 * held.  Methods without keys cover the parts that are held, which may be none.
 */
#ifndef STREAMING_ROUTED_H
#define STREAMING_ROUTED_H

#include "state/route.h"
#include "state/store.h"

/* It holds no part yet, and lives in a child of the current context.  close() closes the parts. */
extern StateStore *routed_store_create(TupleDesc key, const Bitmapset *route, int partitions, const StateProvider *provider);

/* Between calls, and with no stand-ins.  With NULL it gives the part up, which the caller then closes. */
extern void routed_store_set_part(StateStore *head, int partition, StateStore *part);

/* NULL if it is not held. */
extern StateStore *routed_store_part(const StateStore *head, int partition);

/*
 * Adds the stand-in of a partition that another process holds.  Only commit(),
 * get_metrics(), least_expiry(), maintain() and close() reach it.
 */
extern void routed_store_add_stand_in(StateStore *head, StateStore *stand_in);

/* Closes the stand-ins. */
extern void routed_store_drop_stand_ins(StateStore *head);

#endif
