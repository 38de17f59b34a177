/*
 * What keeps a part of a plan out of partition workers.
 */
#ifndef STREAMING_HAZARD_H
#define STREAMING_HAZARD_H

#include "plan/planner.h"

/* Why only the query's worker may run a node's own SQL, as a clause; or NULL. */
extern const char *node_hazard(const PlanNode *node, const Planner *planner);

/* Why only it may know what these columns hold; or NULL. */
extern const char *columns_hazard(TupleDesc columns, const Bitmapset *used);

#endif
