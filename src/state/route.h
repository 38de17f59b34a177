/*
 * Routes: which partition holds a key.
 *
 * A route is a set of a key's columns, counted from 0.  Equal keys go to the same
 * partition in every process, and after a restore or an upgrade.  State with an
 * empty route has one partition, which is number 0.
 */
#ifndef STREAMING_ROUTE_H
#define STREAMING_ROUTE_H

#include "nodes/bitmapset.h"

#include "runtime/settings.h"
#include "vector/vector.h"

typedef struct Router Router;

/* Those of the first "count" columns whose types have a hash that lasts. */
extern Bitmapset *route_of_columns(TupleDesc key, int count);

/* How many of a query's partitions hold state with this route. */
static inline int
route_partitions(const Bitmapset *route, int partitions)
{
	return bms_is_empty(route) ? 1 : partitions;
}

/* Lives in the current context. */
extern Router *router_create(TupleDesc key, const Bitmapset *route, int partitions);

/* Gives each row's partition.  "key" has the key's columns, of which only the route's are read. */
extern void router_deal(Router *router, const Vector *key, int count, uint8 *partitions);

#endif
