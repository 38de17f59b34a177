/*
 * Runs a sink's SQL statements through SPI, with their input in a tuplestore.
 */
#include "postgres.h"

#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/tuplestore.h"

#include "reject/result.h"
#include "runtime/attempt.h"
#include "sink/citus_input.h"
#include "sink/statement.h"

/* Bounds the server's queue of trigger events, which is emptied only as a statement ends. */
#define MAX_STATEMENT_ROWS 1000000

#define MAX_CAREFUL_BYTES ((Size) 1024 * 1024)

struct SinkStatement
{
	char *sql;
	bool probes;
	SPIPlanPtr plan;
	MemoryContextCallback cleanup;

	TupleDesc desc;
	int nfurther;
	Datum *values;
	bool *nulls;
	Tuplestorestate *input;
};

typedef struct Receiver
{
	DestReceiver base;
	SinkResultCallback callback;
	void *argument;
} Receiver;

/* A vector's worth of the input, of which a span is being tried. */
typedef struct CarefulRun
{
	SinkStatement *statement;
	SinkRefusalCallback refuse;
	void *argument;
	TupleTableSlot *slot;
	MinimalTuple rows[VECTOR_ROWS];
	RowSpan span;
	int64 span_count;
	int64 count;
	bool probed;
} CarefulRun;

static void
free_plan(void *argument)
{
	SinkStatement *statement = argument;

	if (statement->plan != NULL)
		SPI_freeplan(statement->plan);
}

SinkStatement *
sink_statement_create(const char *sql, TupleDesc desc, const Oid *further_types, int nfurther, bool probes)
{
	SinkStatement *statement = palloc0(sizeof(SinkStatement));
	int natts = desc->natts + nfurther;

	statement->sql = pstrdup(sql);
	statement->probes = probes;
	statement->nfurther = nfurther;
	statement->values = palloc(natts * sizeof(Datum));
	statement->nulls = palloc0(natts * sizeof(bool));
	statement->desc = CreateTemplateTupleDesc(natts);
	for (int i = 0; i < natts; i++)
	{
		char name[NAMEDATALEN];

		snprintf(name, sizeof(name), "c%d", i);
		if (i < desc->natts)
		{
			Form_pg_attribute attribute = TupleDescAttr(desc, i);

			TupleDescInitEntry(statement->desc, i + 1, name, attribute->atttypid, attribute->atttypmod, 0);
			TupleDescInitEntryCollation(statement->desc, i + 1, attribute->attcollation);
		}
		else
			TupleDescInitEntry(statement->desc, i + 1, name, further_types[i - desc->natts], -1, 0);
	}

	statement->cleanup.func = free_plan;
	statement->cleanup.arg = statement;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &statement->cleanup);
	return statement;
}

void
sink_statement_forget(SinkStatement *statement)
{
	statement->input = NULL;
}

void
sink_statement_add(SinkStatement *statement, MemoryContext context,
				   const Datum *values, const bool *nulls, const Datum *further)
{
	int ncolumns = statement->desc->natts - statement->nfurther;

	if (statement->input == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(context);

		statement->input = tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
	}

	for (int i = 0; i < ncolumns; i++)
	{
		statement->values[i] = values[i];
		statement->nulls[i] = nulls[i];
	}
	for (int i = 0; i < statement->nfurther; i++)
		statement->values[ncolumns + i] = further[i];
	tuplestore_putvalues(statement->input, statement->desc, statement->values, statement->nulls);
}

int64
sink_statement_pending(const SinkStatement *statement)
{
	return statement->input != NULL ? tuplestore_tuple_count(statement->input) : 0;
}

static void
check_result(int code, const char *sql)
{
	if (code < 0)
		elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(code));
}

/* Plans apart from the run, so that the table's triggers do not see these settings. */
static void
plan_as_probes(SinkStatement *statement)
{
	static const char *const disabled[] = {"enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"};
	int level = NewGUCNestLevel();
	CachedPlan *plan;

	for (size_t i = 0; i < lengthof(disabled); i++)
		set_config_option(disabled[i], "off", PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);

	plan = SPI_plan_get_cached_plan(statement->plan);
	if (plan != NULL)
		ReleaseCachedPlan(plan, CurrentResourceOwner);
	AtEOXact_GUC(true, level);
}

static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	Receiver *receiver = (Receiver *) self;

	slot_getallattrs(slot);
	receiver->callback(receiver->argument, slot);
	return true;
}

/* A statement for Citus is not kept: its runs cost far more than its plans. */
static int
execute(SinkStatement *statement, EphemeralNamedRelation input, const SPIExecuteOptions *options)
{
	if (statement->plan == NULL)
	{
		const char *adapted = citus_input_adapt(statement->sql, list_make1(input));
		SPIPlanPtr plan;

		if (adapted != NULL)
			return citus_input_execute(adapted, list_make1(input), options);
		plan = SPI_prepare(statement->sql, 0, NULL);
		check_result(plan != NULL ? SPI_keepplan(plan) : SPI_result, statement->sql);
		statement->plan = plan;
	}
	if (statement->probes)
		plan_as_probes(statement);
	return SPI_execute_plan_extended(statement->plan, options);
}

static int64
run_once(SinkStatement *statement, Tuplestorestate *rows, SinkResultCallback callback, void *argument)
{
	Receiver receiver = {*None_Receiver, callback, argument};
	SPIExecuteOptions options = {.dest = &receiver.base};
	EphemeralNamedRelationData input = {
		.md = {.name = SINK_INPUT, .tupdesc = statement->desc, .enrtype = ENR_NAMED_TUPLESTORE, .enrtuples = 10},
		.reldata = rows,
	};
	int64 count;

	if (callback != NULL)
	{
		receiver.base.receiveSlot = receive_row;

		/* SPI takes a SELECT into DestNone for a utility command. */
		receiver.base.mydest = DestTuplestore;
	}

	SPI_connect();
	check_result(SPI_register_relation(&input), statement->sql);
	check_result(execute(statement, &input, &options), statement->sql);
	count = (int64) SPI_processed;
	SPI_finish();
	return count;
}

static int64
run_in_slices(SinkStatement *statement, SinkResultCallback callback, void *argument)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(statement->desc, &TTSOpsMinimalTuple);
	int64 count = 0;

	for (int64 left = sink_statement_pending(statement); left > 0; left -= MAX_STATEMENT_ROWS)
	{
		Tuplestorestate *slice = tuplestore_begin_heap(false, false, work_mem);

		while (tuplestore_tuple_count(slice) < MAX_STATEMENT_ROWS && tuplestore_gettupleslot(statement->input, true, false, slot))
		{
			CHECK_FOR_INTERRUPTS();
			tuplestore_puttupleslot(slice, slot);
		}
		count += run_once(statement, slice, callback, argument);
		tuplestore_end(slice);
	}
	ExecDropSingleTupleTableSlot(slot);
	return count;
}

int64
sink_statement_run(SinkStatement *statement, SinkResultCallback callback, void *argument)
{
	int64 count;

	if (sink_statement_pending(statement) > MAX_STATEMENT_ROWS)
		count = run_in_slices(statement, callback, argument);
	else
		count = run_once(statement, statement->input, callback, argument);

	if (statement->input != NULL)
		tuplestore_end(statement->input);
	statement->input = NULL;
	return count;
}

static void
run_without_rows(void *statement)
{
	Tuplestorestate *none = tuplestore_begin_heap(false, false, work_mem);

	run_once(statement, none, NULL, NULL);
	tuplestore_end(none);
}

void
sink_statement_probe(SinkStatement *statement)
{
	ErrorData *error = attempt_subtransaction(run_without_rows, statement, ATTEMPT_UNDO);

	if (error != NULL)
		ReThrowError(error);
}

bool
sink_statement_always_meets(SinkStatement *statement, const ErrorData *error)
{
	ErrorData *own = attempt_subtransaction(run_without_rows, statement, ATTEMPT_UNDO);

	if (own != NULL && ERRCODE_TO_CATEGORY(own->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION)
		ReThrowError(own);
	return own != NULL && own->sqlerrcode == error->sqlerrcode && strcmp(own->message, error->message) == 0;
}

static void
run_span(void *argument)
{
	CarefulRun *run = argument;
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);

	for (int i = 0; i < run->span.count; i++)
		tuplestore_puttupleslot(rows, ExecStoreMinimalTuple(run->rows[run->span.first + i], run->slot, false));
	run->span_count = run_once(run->statement, rows, NULL, NULL);
	tuplestore_end(rows);
}

static ErrorData *
attempt_span(void *argument, RowSpan span)
{
	CarefulRun *run = argument;

	run->span = span;

	ErrorData *error = attempt_on_rows(run_span, run);

	if (error == NULL)
		run->count += run->span_count;
	return error;
}

static void
refuse_row(void *argument, int row, ErrorData *error)
{
	CarefulRun *run = argument;

	if (!run->probed)
		sink_statement_probe(run->statement);
	run->probed = true;
	run->count++;
	slot_getallattrs(ExecStoreMinimalTuple(run->rows[row], run->slot, false));
	run->refuse(run->argument, run->slot, error);
}

int64
sink_statement_run_carefully(SinkStatement *statement, SinkRefusalCallback refuse, void *argument)
{
	static const Halving halving = {attempt_span, refuse_row};
	CarefulRun run = {statement, refuse, argument, MakeSingleTupleTableSlot(statement->desc, &TTSOpsMinimalTuple)};
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "streaming sink attempts", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (int64 left = sink_statement_pending(statement); left > 0;)
	{
		int count = 0;

		for (Size bytes = 0; left > 0 && count < VECTOR_ROWS && bytes < MAX_CAREFUL_BYTES; left--)
		{
			(void) tuplestore_gettupleslot(statement->input, true, false, run.slot);
			run.rows[count] = ExecCopySlotMinimalTuple(run.slot);
			bytes += run.rows[count++]->t_len;
			ExecClearTuple(run.slot);
		}
		halve_until_done(&halving, &run, (RowSpan){0, count});
		ExecClearTuple(run.slot);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	ExecDropSingleTupleTableSlot(run.slot);
	tuplestore_end(statement->input);
	statement->input = NULL;
	return run.count;
}

void
sink_run_command(const char *sql)
{
	SPI_connect();
	check_result(SPI_execute(sql, false, 0), sql);
	SPI_finish();
}
