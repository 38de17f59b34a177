/*
 * An open sink: casts the rows of a batch to the table's types and hands them
 * to its method.
 *
 * All that is derived from the table is rebuilt when a batch begins after an
 * invalidation of the table, or after a batch that did not finish.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "reject/result.h"
#include "runtime/relation_watch.h"
#include "sink/shards.h"

typedef struct TableSink
{
	Sink base;
	Oid relid;
	SinkSpec spec;
	AttrNumber *attnums;
	dlist_node node; /* in open_sinks, until its context goes */
	MemoryContextCallback cleanup;

	bool is_part; /* see Sink.parts */
	bool is_current;
	MemoryContext table_context;
	SinkTarget *target;
	SinkShards *shards; /* NULL unless Citus manages the table */
	SinkWriter *writer;
	SinkApplier *applier;
	SinkRow *row;

	bool in_batch;
	MemoryContext batch_context;
	ExprContext *expression_context; /* its memory is reset after each vector */
	ExprState **casts;
	int64 nwritten;
	bool writes_ahead;
} TableSink;

/* A push to a careful sink, of which a part is being tried. */
typedef struct CarefulPush
{
	TableSink *sink;
	const Rows *rows;
	bool is_removal;
	const Rows *part;
	SinkRows cast; /* of the part, unless it is appended */
} CarefulPush;

/* What has to be put back when a call into the sink returns. */
typedef struct Call
{
	ErrorContextCallback error_context;
	MemoryContext caller;
} Call;

static dlist_head open_sinks = DLIST_STATIC_INIT(open_sinks);

static void
invalidate_sinks(Datum argument, Oid relid)
{
	dlist_iter iterator;

	dlist_foreach(iterator, &open_sinks)
	{
		TableSink *sink = dlist_container(TableSink, node, iterator.cur);

		if (!OidIsValid(relid) || relid == sink->relid || (sink->shards != NULL && list_member_oid(sink->shards->relids, relid)))
			sink->is_current = false;
	}
}

static void
forget_sink(void *argument)
{
	dlist_delete(&((TableSink *) argument)->node);
}

static void
name_sink_in_error(void *argument)
{
	TableSink *sink = argument;

	if (sink->target != NULL)
		errcontext("writing to %s %s", sink_noun(&sink->spec), sink->target->name);
}

static void
enter(TableSink *sink, Call *call, MemoryContext context)
{
	call->error_context = (ErrorContextCallback){error_context_stack, name_sink_in_error, sink};
	error_context_stack = &call->error_context;
	call->caller = MemoryContextSwitchTo(context);
}

static void
leave(Call *call)
{
	MemoryContextSwitchTo(call->caller);
	error_context_stack = call->error_context.previous;
}

static void
describe_table(TableSink *sink)
{
	Relation table = try_table_open(sink->relid, NoLock);
	MemoryContext caller = MemoryContextSwitchTo(sink->table_context);
	SinkTarget *target;

	sink->target = NULL;
	sink->shards = NULL;
	MemoryContextReset(sink->table_context);
	if (table == NULL)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("the query's %s has been dropped", sink_noun(&sink->spec)),
				errhint("Drop the query and create it again."));

	sink->is_current = true;
	sink->target = target = sink_target_create(table, &sink->spec, sink->attnums);
	table_close(table, NoLock);

	sink->row = sink_row_create(target->desc);
	sink->shards = target->has_shards ? sink_shards_create(target) : NULL;
	sink->writer = sink->shards != NULL ? &sink->shards->writer : sink_writer_create(target);
	sink->applier = sink->shards != NULL ? &sink->shards->applier : sink_applier_create(target, sink->writer);
	MemoryContextSwitchTo(caller);
}

/* Which shards there are to lock is known only from a description, which holds only under their locks. */
static void
lock_table(TableSink *sink)
{
	LockRelationOid(sink->relid, RowExclusiveLock);
	do
	{
		CHECK_FOR_INTERRUPTS();
		if (!sink->is_current)
			describe_table(sink);
		if (sink->shards != NULL)
			sink_shards_lock(sink->shards);
	} while (sink->shards != NULL && !sink->is_current);
}

static void
begin_batch(Sink *self)
{
	TableSink *sink = (TableSink *) self;
	bool was_cut_short = sink->in_batch;
	int ncolumns = sink->spec.columns->natts;
	Call call;

	MemoryContextReset(sink->batch_context);
	enter(sink, &call, sink->batch_context);
	sink->in_batch = true;
	sink->nwritten = 0;
	sink->writes_ahead = sink->base.parts != NULL;

	sink->is_current &= !was_cut_short;
	lock_table(sink);
	sink_target_check_rights(sink->target);

	/* Casts are compiled for each batch, because they hold a domain's constraints. */
	sink->expression_context = CreateStandaloneExprContext();
	sink->casts = palloc(ncolumns * sizeof(ExprState *));
	for (int i = 0; i < ncolumns; i++)
		sink->casts[i] = ExecInitExpr(sink->target->casts[i], NULL);

	sink->writer->begin(sink->writer);
	if (sink->base.write_ahead.push != NULL && sink->writer->probe != NULL)
		sink->writer->probe(sink->writer);
	if (sink->applier->begin != NULL)
		sink->applier->begin(sink->applier);
	leave(&call);
}

static void
cast_value(TableSink *sink, int column, Datum *value, bool *is_null)
{
	ExprContext *context = sink->expression_context;

	context->caseValue_datum = *value;
	context->caseValue_isNull = *is_null;
	*value = ExecEvalExpr(sink->casts[column], context, is_null);
	if (!*is_null)
		*value = vector_flatten(*value, TupleDescAttr(sink->target->desc, column)->attlen);
}

/* Fills in the sink's own row.  For a removal, "rows" has just the key columns. */
static inline SinkRow *
cast_row(TableSink *sink, const Rows *rows, int r, bool is_removal)
{
	SinkRow *row = sink->row;
	bool *nulls = sink_row_nulls(row, sink->target->desc);
	int ncolumns = is_removal ? sink->spec.nkeys : sink->spec.columns->natts;

	row->is_removal = is_removal;
	if (is_removal)
		memset(nulls, true, sink->target->desc->natts);
	for (int i = 0; i < ncolumns; i++)
	{
		int column = is_removal ? sink->spec.keys[i] : i;

		row->values[column] = rows->columns[i].values[r];
		nulls[column] = vector_is_null(&rows->columns[i], r);
		if (sink->casts[column] != NULL)
			cast_value(sink, column, &row->values[column], &nulls[column]);
	}
	return row;
}

static void
add_weighted_row(TableSink *sink, SinkRow *row, int64 weight)
{
	int64 most = sink->spec.method == SINK_WEIGHTED ? PG_INT32_MAX : 1;

	if (sink->spec.method == SINK_BY_KEY && weight < 0)
	{
		row->is_removal = true;
		weight = -1;
	}
	while (weight != 0)
	{
		CHECK_FOR_INTERRUPTS();
		row->weight = (int32) Max(Min(weight, most), -most);
		weight -= row->weight;
		sink->applier->add(sink->applier, row);
	}
}

static bool
append_whole_vector(TableSink *sink, const Rows *rows)
{
	if (sink->spec.method != SINK_APPEND || rows->weights != NULL || sink->writer->insert_vector == NULL)
		return false;
	for (int i = 0; i < sink->spec.columns->natts; i++)
	{
		if (sink->casts[i] != NULL)
			return false;
	}
	return sink->writer->insert_vector(sink->writer, rows);
}

static void
add_rows(TableSink *sink, const Rows *rows, bool is_removal)
{
	if (append_whole_vector(sink, rows))
		return;
	for (int r = 0; r < rows->count; r++)
	{
		SinkRow *row = cast_row(sink, rows, r, is_removal);

		row->weight = 1;
		if (rows->weights == NULL)
			sink->applier->add(sink->applier, row);
		else
			add_weighted_row(sink, row, rows->weights[r]);
	}
}

/* The writer starts anew, as an attempt that failed may have left it in any state. */
static void
append_at_once(TableSink *sink, const Rows *rows)
{
	sink->writer->begin(sink->writer);
	add_rows(sink, rows, false);
	sink->writer->flush(sink->writer);
}

/* Rows that are not appended meet only their casts here, and the rest in the writer. */
static void
try_part(void *argument)
{
	CarefulPush *push = argument;
	TableSink *sink = push->sink;
	SinkArena arena = {.context = CurrentMemoryContext};

	if (sink->spec.method == SINK_APPEND)
	{
		append_at_once(sink, push->part);
		return;
	}
	for (int r = 0; r < push->part->count; r++)
		sink_rows_add(&push->cast, sink_row_copy(cast_row(sink, push->part, r, push->is_removal), sink->target->desc, &arena));
}

static ErrorData *
attempt_span(void *argument, RowSpan span)
{
	CarefulPush *push = argument;

	push->part = rows_in_span(push->rows, span);
	push->cast.count = 0;

	ErrorData *error = attempt_on_rows(try_part, push);

	for (int i = 0; error == NULL && i < push->cast.count; i++)
		add_weighted_row(push->sink, push->cast.items[i], push->rows->weights != NULL ? push->rows->weights[span.first + i] : 1);
	return error;
}

/* A key that cannot be cast is not in the table, so nothing is lost with its removal. */
static void
refuse_row(void *argument, int row, ErrorData *error)
{
	const CarefulPush *push = argument;

	if (push->is_removal)
		return;
	result_set_aside(push->sink->spec.columns, push->rows, row, error);
	push->sink->nwritten--;
}

static void
take_rows(TableSink *sink, const Rows *rows, bool is_removal)
{
	static const Halving halving = {attempt_span, refuse_row};
	Call call;

	enter(sink, &call, sink->expression_context->ecxt_per_tuple_memory);
	CHECK_FOR_INTERRUPTS();
	if (sink->spec.careful || (is_removal && sink->is_part))
		halve_until_done(&halving, &(CarefulPush){sink, rows, is_removal}, (RowSpan){0, rows->count});
	else
		add_rows(sink, rows, is_removal);
	leave(&call);
	ResetExprContext(sink->expression_context);
}

static void
write_rows(RowConsumer *self, const Rows *rows)
{
	TableSink *sink = (TableSink *) ((char *) self - offsetof(Sink, write));

	if (!sink->writes_ahead)
		take_rows(sink, rows, false);
	sink->nwritten += rows->count;
	for (int r = 0; rows->weights != NULL && r < rows->count; r++)
		sink->nwritten += Max(rows->weights[r], 0) - 1;
}

static void
write_rows_ahead(RowConsumer *self, const Rows *rows)
{
	TableSink *sink = (TableSink *) ((char *) self - offsetof(Sink, write_ahead));
	Call call;

	sink->writes_ahead = true;
	ResetExprContext(sink->expression_context);
	enter(sink, &call, sink->expression_context->ecxt_per_tuple_memory);
	append_at_once(sink, rows);
	leave(&call);
}

/* Applies what is buffered, and takes note of an index that a part has replaced. */
static void
restart_batch(TableSink *sink)
{
	int64 nwritten = sink->base.finish(&sink->base);

	begin_batch(&sink->base);
	sink->nwritten = nwritten;
}

static void
remove_rows(RowConsumer *self, const Rows *rows)
{
	TableSink *sink = (TableSink *) ((char *) self - offsetof(Sink, remove));

	if (sink->spec.method != SINK_BY_KEY)
		elog(ERROR, "cannot remove rows from a sink that has no key");
	if (sink->base.parts != NULL)
		restart_batch(sink);
	take_rows(sink, rows, true);
	if (sink->base.parts != NULL)
		restart_batch(sink);
}

static void
raise_unless_of_rows(Sink *self, ErrorData *error)
{
	const TableSink *sink = (TableSink *) self;
	const SinkTarget *target = ((TableSink *) self->parts)->target;

	if ((target == NULL || !target->direct_writes) && sink->writer->always_meets(sink->writer, error))
		ReThrowError(error);
}

static int64
finish_batch(Sink *self)
{
	TableSink *sink = (TableSink *) self;
	Call call;

	enter(sink, &call, sink->batch_context);
	if (sink->applier->finish != NULL)
	{
		/* The table is about to be read, with all that this transaction did to it. */
		CommandCounterIncrement();
		sink->applier->finish(sink->applier);
	}
	if (sink->base.write_ahead.push == NULL)
		sink->writer->flush(sink->writer);
	if (!sink->target->direct_writes || !sink->target->direct_reads)
		sink_target_check_name(sink->target);
	FreeExprContext(sink->expression_context, true);
	leave(&call);

	MemoryContextReset(sink->batch_context);
	sink->in_batch = false;
	return sink->spec.method == SINK_WEIGHTED ? sink->applier->nchanged : sink->nwritten;
}

Sink *
sink_table_open(Oid relid, const SinkSpec *spec, const AttrNumber *attnums)
{
	static bool watching = false;
	TableSink *sink = palloc0(sizeof(TableSink));

	if (!watching)
		relation_watch(invalidate_sinks, (Datum) 0);
	watching = true;

	sink->base = (Sink){{write_rows}, {remove_rows}, begin_batch, finish_batch};
	if (spec->careful && spec->method == SINK_APPEND)
		sink->base.write_ahead.push = write_rows_ahead;
	sink->relid = relid;
	sink->spec = *spec;
	sink->spec.columns = CreateTupleDescCopy(spec->columns);
	sink->spec.keys = palloc(spec->nkeys * sizeof(int));
	for (int i = 0; i < spec->nkeys; i++)
		sink->spec.keys[i] = spec->keys[i];
	sink->attnums = palloc(spec->columns->natts * sizeof(AttrNumber));
	for (int i = 0; i < spec->columns->natts; i++)
		sink->attnums[i] = attnums[i];

	sink->table_context = AllocSetContextCreate(CurrentMemoryContext, "streaming sink", ALLOCSET_DEFAULT_SIZES);
	sink->batch_context = AllocSetContextCreate(CurrentMemoryContext, "streaming sink batch", ALLOCSET_DEFAULT_SIZES);

	sink->cleanup.func = forget_sink;
	sink->cleanup.arg = sink;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &sink->cleanup);
	dlist_push_head(&open_sinks, &sink->node);

	if (spec->careful && spec->in_parts)
	{
		SinkSpec plain = *spec;

		plain.careful = false;
		sink->base.parts = sink_table_open(relid, &plain, attnums);
		sink->base.raise_unless_of_rows = raise_unless_of_rows;
		((TableSink *) sink->base.parts)->is_part = true;
	}
	return &sink->base;
}
