/*
 * What a leader tells its partition workers of a batch, and what they report.
 */
#ifndef STREAMING_CREW_ORDER_H
#define STREAMING_CREW_ORDER_H

#include "lib/stringinfo.h"
#include "utils/snapshot.h"

#include "catalog/batch_log.h"
#include "plan/plan.h"

/* What the leader's plan was made with. */
typedef struct PlanOrder
{
	uint64 number;
	int64 steps_hash;
	bool vectorized;
	bool refills;
} PlanOrder;

typedef struct BatchOrder
{
	BatchInfo info;
	TimestampTz timestamp;
	Oid owner;
	TimestampTz reloaded_at; /* when the leader last read the server's configuration */
	PlanOrder plan;
	Offsets start;
	Offsets end;
	Snapshot snapshot;
} BatchOrder;

/* For PlanOrder. */
extern int64 order_steps_hash(QueryPlan *plan);

extern void order_send(const BatchOrder *order);

/* Needs a transaction, in whose context the snapshot is. */
extern BatchOrder order_read(StringInfo message);

/* Sends what the sources, steps and operators have measured, and what was skipped. */
extern void report_send(const QueryPlan *plan, const SourceStats *stats, int nsources);

/* Adds a worker's report to the leader's own figures. */
extern void report_add(const QueryPlan *plan, SourceStats *stats, int nsources, const char *data, Size size);

#endif
