/*
 * start_query, stop_query and advance_watermark.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/arguments.h"
#include "api/citus_guard.h"
#include "api/fan_out_guard.h"
#include "capture/buffer.h"
#include "capture/restore.h"
#include "catalog/give_up.h"
#include "catalog/run.h"
#include "catalog/subscription.h"
#include "runtime/compat.h"
#include "runtime/owner.h"
#include "source/table_source.h"
#include "source/table_state.h"
#include "worker/checkpoint.h"
#include "worker/control.h"
#include "worker/options.h"

SQL_FUNCTION(streaming_start_query);
SQL_FUNCTION(streaming_stop_query);
SQL_FUNCTION(streaming_advance_watermark);

/* A query that is running is restarted, as in Spark. */
Datum
streaming_start_query(PG_FUNCTION_ARGS)
{
	Definition *definition = argument_locked_query(fcinfo, "start_query", NO_DEADLINE, false);
	pg_uuid_t start_id = uuid_random();

	slots_require();
	restore_require_finished();
	give_up_check(definition->query);
	state_provider_load(options_provider(definition->options));
	run_request_start(definition->query, &start_id);
	control_launch(definition, ERROR);
	PG_RETURN_DATUM(uuid_datum(&start_id));
}

Datum
streaming_stop_query(PG_FUNCTION_ARGS)
{
	TimestampTz deadline = argument_deadline(fcinfo, 1);
	Definition *definition = argument_locked_query(fcinfo, "stop_query", deadline, false);

	control_halt(definition, deadline);
	run_request_stop(definition->query);
	PG_RETURN_VOID();
}

/* Puts this transaction's rows in the change logs.  Returns false if a history is still to be copied, by us or by a subscription. */
static bool
settle_sources(List *sources)
{
	bool has_offsets = true;
	ListCell *cell;

	foreach(cell, sources)
	{
		TableSource *source = lfirst(cell);

		capture_buffer_flush(&source->table);
		has_offsets &= table_source_positions(source).history_rows != HISTORY_PENDING;
		has_offsets &= feeds_first_unready(feeds_of_table(source->table.relid)) == NULL;
	}
	CommandCounterIncrement();
	return has_offsets;
}

static void
request_watermark(const Definition *definition, Timestamp watermark)
{
	List *sources = table_sources_open(definition->query, false);
	bool has_offsets = settle_sources(sources);
	WatermarkRequest request = {.number = 1, .watermark = watermark};
	List *earlier;

	PushActiveSnapshot(GetLatestSnapshot());
	if (has_offsets)
	{
		Checkpoint checkpoint = checkpoint_recover(definition->query, sources).checkpoint;

		request.after = offsets_latest(sources, &checkpoint.offsets.end);
	}
	earlier = watermark_requests_read(definition->query, list_length(sources));
	if (earlier != NIL)
		request.number += ((WatermarkRequest *) llast(earlier))->number;
	watermark_request_add(definition->query, &request);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

Datum
streaming_advance_watermark(PG_FUNCTION_ARGS)
{
	Datum watermark = argument_required(fcinfo, 1, "watermark");
	Definition *definition = argument_locked_query(fcinfo, "advance_watermark", NO_DEADLINE, false);
	OwnerScope scope = owner_enter(definition_owner(definition), definition->settings);

	restore_require_finished();
	citus_guard_merge(definition, "advance the watermark of", "citus_advance_watermark");
	fan_out_guard_query(definition, "advance the watermark of");
	if (table_sources_retract(table_sources_open(definition->query, false)))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("streaming query \"%s\" has no watermark", definition->name),
				errdetail("It has a retract source, so no row is late and no window is final."),
				errhint("Its sink already shows every window. Wait for it with streaming.process_all_available()."));
	if (!table_sources_have_event_time(table_sources_open(definition->query, false)))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("streaming query \"%s\" has no watermark", definition->name),
				errhint("A query has one only if a source has an event_time."));

	/* The query's own TimeZone is in force here. */
	if (definition->time_zone != NULL)
		watermark = DirectFunctionCall1(timestamptz_timestamp, watermark);
	request_watermark(definition, DatumGetTimestamp(watermark));
	owner_leave(&scope);
	control_wake_at_commit(definition->query);
	PG_RETURN_VOID();
}
