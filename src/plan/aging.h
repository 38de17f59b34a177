/*
 * A plan's stores, and what state_ttl does to each.
 */
#ifndef STREAMING_AGING_H
#define STREAMING_AGING_H

#include "plan/plan.h"
#include "state/ttl/ttl.h"

/* Of an operator to whose state the ttl applies, whether or not one is set. */
typedef struct Aging
{
	Operator *op;
	TtlSpec stores[OPERATOR_MAX_STORES];

	/* If not NULL, it removes what other stores hold of the keys that are dropped. */
	void (*forget)(Operator *op, const Records *keys);

	/* For an aggregate in complete mode, whose result must be that of the groups that are left. */
	RecordType *key_type;
	Rows *keys;
	RowConsumer *dropped; /* gets their keys, unless the sink is replaced anyway */
	List *grouping_sets;
} Aging;

typedef struct PlanStore
{
	StateStoreId id; /* of its partition 0 */
	StateSchema schema;
	const Bitmapset *route;
	bool expires_by_clock;
	bool is_companion; /* of the store before it */
	TtlSpec ttl;
} PlanStore;

/* PlanStore pointers, in the order of operators and of their stores.  Schemas last as long as the plan. */
extern List *plan_list_stores(const QueryPlan *plan, int32 query, bool with_companions);

/* These need the stores to have their layers.  The first fills empty companions. */
extern void plan_start_aging(QueryPlan *plan, TimestampTz time);

/* Comes after plan_begin_batch(), and before any row. */
extern void plan_drop_untouched(QueryPlan *plan, const BatchInfo *batch, TimestampTz time, int64 ttl);

/* DT_NOEND if there is nothing to drop. */
extern TimestampTz plan_oldest_touch(const QueryPlan *plan);

#endif
