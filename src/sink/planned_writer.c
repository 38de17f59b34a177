/*
 * Writes any table, with one DELETE, one UPDATE and one INSERT for each flush.
 *
 * An old row is locked when its change is queued, so that the statement still
 * finds it by its TID.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "executor/tuptable.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "reject/result.h"
#include "sink/statement.h"
#include "sink/writer.h"

/* Bounds the server's queue of trigger events, where changes need no order. */
#define APPEND_FLUSH_ROWS 65536

typedef struct PlannedWriter
{
	SinkWriter base;
	const SinkTarget *target;
	MemoryContext batch_context;
	SinkStatement *insert;
	SinkStatement *update;
	SinkStatement *delete;

	/* The table or partition in which a row was last locked. */
	Relation relation;
	TupleTableSlot *slot;

	/* May a trigger or a rule rightly have kept a change from happening? */
	bool may_skip;
} PlannedWriter;

static const Oid place_types[] = {OIDOID, TIDOID};

static void
append_place_condition(StringInfo sql, int first)
{
	appendStringInfo(sql, " WHERE t.tableoid OPERATOR(pg_catalog.=) i.c%d AND t.ctid OPERATOR(pg_catalog.=) i.c%d",
					 first, first + 1);
}

static SinkStatement *
create_insert(const SinkTarget *target)
{
	int ncolumns = target->desc->natts;
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "INSERT INTO %s", target->name);
	for (int i = 0; i < ncolumns; i++)
		appendStringInfo(&sql, "%s%s%s", i == 0 ? " (" : ", ", sink_target_column(target, i), i == ncolumns - 1 ? ")" : "");
	appendStringInfoString(&sql, " SELECT * FROM " SINK_INPUT);

	/* Otherwise Citus uses COPY, and the errors of a shard lose their codes. */
	if (target->has_shards)
		appendStringInfoString(&sql, " RETURNING 1");
	return sink_statement_create(sql.data, target->desc, NULL, 0, false);
}

static SinkStatement *
create_update(const SinkTarget *target)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "UPDATE %s t SET", target->name);
	for (int i = 0; i < target->desc->natts; i++)
		appendStringInfo(&sql, "%s %s = i.c%d", i == 0 ? "" : ",", sink_target_column(target, i), i);
	appendStringInfoString(&sql, " FROM " SINK_INPUT " i");
	append_place_condition(&sql, target->desc->natts);
	return sink_statement_create(sql.data, target->desc, place_types, lengthof(place_types), true);
}

static SinkStatement *
create_delete(const SinkTarget *target)
{
	/* A row that cannot be deleted is reported with its values. */
	TupleDesc columns = target->spec->careful ? target->desc : CreateTemplateTupleDesc(0);
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql, "DELETE FROM %s t USING " SINK_INPUT " i", target->name);
	append_place_condition(&sql, columns->natts);
	return sink_statement_create(sql.data, columns, place_types, lengthof(place_types), true);
}

static void
close_relation(PlannedWriter *writer)
{
	if (writer->relation == NULL)
		return;
	ExecDropSingleTupleTableSlot(writer->slot);
	table_close(writer->relation, NoLock);
	writer->relation = NULL;
}

static void
open_relation(PlannedWriter *writer, Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->batch_context);
	Relation relation = table_open(relid, RowExclusiveLock);
	const TriggerDesc *triggers = relation->trigdesc;

	if (relation->rd_tableam == NULL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot change rows of foreign table \"%s\" in a sink", RelationGetRelationName(relation)),
				errhint("Detach it from the sink."));

	close_relation(writer);
	writer->relation = relation;
	writer->slot = table_slot_create(relation, NULL);
	if (relation->rd_rules != NULL ||
		(triggers != NULL && (triggers->trig_update_before_row || triggers->trig_delete_before_row)))
		writer->may_skip = true;
	MemoryContextSwitchTo(caller);
}

static bool
lock_and_queue(PlannedWriter *writer, SinkStatement *statement, const SinkRow *old, const SinkRow *row, LockTupleMode mode)
{
	ItemPointerData tid = old->tid;
	Datum place[] = {ObjectIdGetDatum(old->relid), PointerGetDatum(&old->tid)};
	TM_FailureData failure;

	if (writer->relation == NULL || RelationGetRelid(writer->relation) != old->relid)
		open_relation(writer, old->relid);
	if (table_tuple_lock(writer->relation, &tid, GetActiveSnapshot(), writer->slot, GetCurrentCommandId(true),
						 mode, LockWaitBlock, 0, &failure) != TM_Ok)
		return false;

	sink_statement_add(statement, writer->batch_context, row->values, sink_row_nulls(row, writer->target->desc), place);
	return true;
}

static void
set_row_aside(void *argument, TupleTableSlot *slot, ErrorData *error)
{
	TupleDesc desc = ((PlannedWriter *) argument)->target->desc;
	Rows row = {1, desc->natts, palloc(desc->natts * sizeof(Vector))};

	for (int i = 0; i < desc->natts; i++)
		row.columns[i] = (Vector){&slot->tts_values[i], &slot->tts_isnull[i]};
	result_set_aside(desc, &row, 0, error);
}

/* The old row is no longer part of the result, so it must not stay. */
static void
set_update_aside(void *argument, TupleTableSlot *slot, ErrorData *error)
{
	PlannedWriter *writer = argument;

	set_row_aside(writer, slot, error);
	sink_statement_add(writer->delete, writer->batch_context, slot->tts_values, slot->tts_isnull,
					   slot->tts_values + writer->target->desc->natts);
}

static void
already_set_aside(void *argument, TupleTableSlot *slot, ErrorData *error)
{
}

/* A careful append is split by the sink itself. */
static int64
run_statement(PlannedWriter *writer, SinkStatement *statement, SinkRefusalCallback refuse)
{
	const SinkSpec *spec = writer->target->spec;

	if (spec->careful && spec->method != SINK_APPEND)
		return sink_statement_run_carefully(statement, refuse, writer);
	return sink_statement_run(statement, NULL, NULL);
}

/* A policy skips rows in silence, which would leave the sink wrong. */
static void
run_changes(PlannedWriter *writer, SinkStatement *statement, SinkRefusalCallback refuse)
{
	int64 pending = sink_statement_pending(statement);

	if (pending > 0 && run_statement(writer, statement, refuse) < pending && !writer->may_skip &&
		check_enable_rls(writer->target->relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security of sink %s keeps the query from changing its rows", writer->target->name),
				errhint("Add policies for UPDATE and DELETE that cover the rows which the query's owner can see."));
}

static void
planned_flush(SinkWriter *self)
{
	PlannedWriter *writer = (PlannedWriter *) self;

	close_relation(writer);
	run_changes(writer, writer->delete, set_row_aside);
	run_changes(writer, writer->update, set_update_aside);
	run_changes(writer, writer->delete, already_set_aside);
	if (sink_statement_pending(writer->insert) > 0)
		run_statement(writer, writer->insert, set_row_aside);
	CommandCounterIncrement();
}

static void
planned_probe(SinkWriter *self)
{
	sink_statement_probe(((PlannedWriter *) self)->insert);
}

static bool
planned_always_meets(SinkWriter *self, const ErrorData *error)
{
	const PlannedWriter *writer = (PlannedWriter *) self;

	return sink_statement_always_meets(writer->insert, error) || sink_statement_always_meets(writer->update, error) ||
		   sink_statement_always_meets(writer->delete, error);
}

static void
planned_begin(SinkWriter *self)
{
	PlannedWriter *writer = (PlannedWriter *) self;

	writer->batch_context = CurrentMemoryContext;
	writer->relation = NULL;
	writer->may_skip = false;
	sink_statement_forget(writer->insert);
	sink_statement_forget(writer->update);
	sink_statement_forget(writer->delete);
}

static void
planned_insert(SinkWriter *self, const SinkRow *row)
{
	PlannedWriter *writer = (PlannedWriter *) self;

	sink_statement_add(writer->insert, writer->batch_context, row->values, sink_row_nulls(row, writer->target->desc), NULL);
	if (writer->target->spec->method == SINK_APPEND && sink_statement_pending(writer->insert) >= APPEND_FLUSH_ROWS)
		planned_flush(self);
}

static bool
planned_update(SinkWriter *self, const SinkRow *old, const SinkRow *row)
{
	PlannedWriter *writer = (PlannedWriter *) self;

	return lock_and_queue(writer, writer->update, old, row, LockTupleNoKeyExclusive);
}

static bool
planned_delete(SinkWriter *self, const SinkRow *old)
{
	PlannedWriter *writer = (PlannedWriter *) self;

	return lock_and_queue(writer, writer->delete, old, old, LockTupleExclusive);
}

SinkWriter *
sink_planned_writer_create(const SinkTarget *target)
{
	PlannedWriter *writer = palloc0(sizeof(PlannedWriter));

	writer->base = (SinkWriter){planned_begin, planned_insert, planned_update, planned_delete, planned_flush, planned_probe, planned_always_meets};
	writer->target = target;
	writer->insert = create_insert(target);
	writer->update = create_update(target);
	writer->delete = create_delete(target);
	return &writer->base;
}
