/*
 * What a leader tells its partition workers of a batch, and what they report.
 *
 * Both ends run the same library and the same plan, so structs go as they are.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "utils/snapmgr.h"

#include "plan/planner.h"
#include "plan/steps.h"
#include "runtime/crew_control.h"
#include "runtime/skipped.h"
#include "worker/crew_order.h"

static void
put(StringInfo message, const void *data, Size size)
{
	appendBinaryStringInfo(message, data, (int) size);
}

static void
take(StringInfo message, void *data, Size size)
{
	pq_copymsgbytes(message, data, (int) size);
}

int64
order_steps_hash(QueryPlan *plan)
{
	BatchProgress progress;

	plan_report_steps(plan, &progress);
	return progress.steps_hash;
}

static void
put_offsets(StringInfo message, const Offsets *offsets)
{
	put(message, offsets->rows, offsets->count * sizeof(int64));
	for (int i = 0; i < offsets->count; i++)
		put(message, offsets->positions[i], strlen(offsets->positions[i]) + 1);
}

static void
take_offsets(StringInfo message, Offsets *offsets)
{
	offsets->rows = palloc(offsets->count * sizeof(int64));
	offsets->positions = palloc(offsets->count * sizeof(char *));
	take(message, offsets->rows, offsets->count * sizeof(int64));
	for (int i = 0; i < offsets->count; i++)
		offsets->positions[i] = pstrdup(pq_getmsgrawstring(message));
}

void
order_send(const BatchOrder *order)
{
	Size snapshot_size = EstimateSnapshotSpace(order->snapshot);
	char *snapshot = palloc(snapshot_size);
	StringInfoData message;

	SerializeSnapshot(order->snapshot, snapshot);
	initStringInfo(&message);
	put(&message, order, sizeof(BatchOrder));
	put_offsets(&message, &order->start);
	put_offsets(&message, &order->end);
	put(&message, snapshot, snapshot_size);
	crew_send_order(&message);
}

BatchOrder
order_read(StringInfo message)
{
	BatchOrder order;

	take(message, &order, sizeof(BatchOrder));
	take_offsets(message, &order.start);
	take_offsets(message, &order.end);

	Size snapshot_size = message->len - message->cursor;
	char *aligned = palloc(snapshot_size);

	take(message, aligned, snapshot_size);
	order.snapshot = RestoreSnapshot(aligned);
	return order;
}

void
report_send(const QueryPlan *plan, const SourceStats *stats, int nsources)
{
	SkippedRows skipped = skipped_hand_over();
	StringInfoData message;
	ListCell *cell;

	initStringInfo(&message);
	put(&message, &skipped, sizeof(skipped));
	put(&message, stats, nsources * sizeof(SourceStats));
	foreach(cell, plan->planner->steps)
		put(&message, &((const PlanStep *) lfirst(cell))->meter, sizeof(Meter));
	foreach(cell, plan->states)
		put(&message, &((const OperatorState *) lfirst(cell))->metrics, sizeof(OperatorMetrics));
	crew_send(CREW_LEADER, CREW_REPORT, message.data, message.len, NULL, 0);
}

static void
add_meter(StringInfo message, Meter *sum)
{
	Meter meter;

	take(message, &meter, sizeof(meter));
	sum->rows_in += meter.rows_in;
	sum->rows_out += meter.rows_out;
	sum->estimated_ms += meter_ms(&meter);
}

static void
add_metrics(StringInfo message, OperatorMetrics *sum)
{
	OperatorMetrics metrics;

	take(message, &metrics, sizeof(metrics));
	sum->rows_updated += metrics.rows_updated;
	sum->rows_removed += metrics.rows_removed;
	sum->rows_dropped_by_watermark += metrics.rows_dropped_by_watermark;
	sum->updates_ms += metrics.updates_ms;
	sum->removals_ms += metrics.removals_ms;
	sum->custom_value += metrics.custom_value;
}

void
report_add(const QueryPlan *plan, SourceStats *stats, int nsources, const char *data, Size size)
{
	StringInfoData message = {.data = unconstify(char *, data), .len = (int) size};
	SkippedRows skipped;
	ListCell *cell;

	take(&message, &skipped, sizeof(skipped));
	skipped_take_over(&skipped);
	for (int i = 0; i < nsources; i++)
	{
		SourceStats read;

		take(&message, &read, sizeof(read));
		source_stats_add(&stats[i], &read);
	}
	foreach(cell, plan->planner->steps)
		add_meter(&message, &((PlanStep *) lfirst(cell))->meter);
	foreach(cell, plan->states)
		add_metrics(&message, &((OperatorState *) lfirst(cell))->metrics);
	pq_getmsgend(&message);
}
