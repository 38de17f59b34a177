/*
 * Collects a batch's output in tuplestores, and runs the user's command on them.
 *
 * The command is planned for each batch, because the best plan for one row is
 * often the worst for a million.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "sink/citus_input.h"
#include "sink/command.h"
#include "vector/netting.h"

#define OUTPUT_NAME "batch"
#define REMOVED_NAME "batch_removed"
#define WEIGHT_NAME "weight"

typedef struct CommandSink
{
	Sink base;
	SinkCommand command;
	const int64 *batch_id;
	MemoryContext batch_context;
	Datum *values;
	bool *nulls;

	/* For a weighted command. */
	Netting *netting;
	RowConsumer net_changes;

	/* For each column of "batch_removed", its vector among the rows that are written, and removed. */
	int *keys_in_output;
	int *keys_in_removal;

	/* During a batch.  The last three are NULL unless the command asks what was removed. */
	EphemeralNamedRelation output;
	EphemeralNamedRelation removed;
	EphemeralNamedRelation written_keys;
	EphemeralNamedRelation superseded_keys;
} CommandSink;

static EphemeralNamedRelation
input_create(const char *name, TupleDesc columns)
{
	EphemeralNamedRelation input = palloc0(sizeof(EphemeralNamedRelationData));

	input->md.name = pstrdup(name);
	input->md.tupdesc = columns;
	input->md.enrtype = ENR_NAMED_TUPLESTORE;
	input->reldata = tuplestore_begin_heap(false, false, work_mem);
	return input;
}

/* The numbers of the spec's keys, in the order in which the SELECT lists them. */
static int *
keys_as_selected(const SinkSpec *spec)
{
	int *order = palloc(spec->nkeys * sizeof(int));
	int count = 0;

	for (int column = 0; column < spec->columns->natts; column++)
	{
		for (int key = 0; key < spec->nkeys; key++)
		{
			if (spec->keys[key] == column)
				order[count++] = key;
		}
	}
	return order;
}

static TupleDesc
key_columns(const SinkSpec *spec)
{
	TupleDesc keys = CreateTemplateTupleDesc(spec->nkeys);
	const int *order = keys_as_selected(spec);

	for (int i = 0; i < spec->nkeys; i++)
		TupleDescCopyEntry(keys, (AttrNumber) (i + 1), spec->columns, (AttrNumber) (spec->keys[order[i]] + 1));
	return keys;
}

/* A mention in a comment or a string only costs time. */
static bool
mentions_removed(const char *text)
{
	for (; *text != '\0'; text++)
	{
		if (pg_strncasecmp(text, REMOVED_NAME, strlen(REMOVED_NAME)) == 0)
			return true;
	}
	return false;
}

static TupleDesc
output_columns(const SinkCommand *command)
{
	TupleDesc columns = CreateTemplateTupleDesc(command->nselected + command->weighted);

	for (int i = 0; i < command->nselected; i++)
	{
		TupleDescCopyEntry(columns, (AttrNumber) (i + 1), command->spec->columns, (AttrNumber) (i + 1));
		if (command->weighted && namestrcmp(&TupleDescAttr(columns, i)->attname, WEIGHT_NAME) == 0)
			ereport(ERROR,
					errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("the query has a column \"%s\", which option \"foreach_batch\" adds to its rows", WEIGHT_NAME),
					errdetail("With a retract source, that column says how many copies of a row come or go."),
					errhint("Give the query's column another name with AS."));
	}
	if (command->weighted)
		TupleDescInitEntry(columns, (AttrNumber) columns->natts, WEIGHT_NAME, INT8OID, -1, 0);
	return columns;
}

List *
sink_command_inputs(const SinkCommand *command)
{
	List *inputs = list_make1(input_create(OUTPUT_NAME, output_columns(command)));

	if (command->updates && mentions_removed(command->text))
		inputs = lappend(inputs, input_create(REMOVED_NAME, key_columns(command->spec)));
	return inputs;
}

/* Column i of the input is vector columns[i], or vector i if "columns" is NULL. */
static void
add_rows(CommandSink *sink, EphemeralNamedRelation input, const Rows *rows, const int *columns)
{
	TupleDesc desc = input->md.tupdesc;

	CHECK_FOR_INTERRUPTS();
	for (int row = 0; row < rows->count; row++)
	{
		for (int i = 0; i < desc->natts; i++)
		{
			const Vector *vector = &rows->columns[columns != NULL ? columns[i] : i];

			sink->values[i] = vector->values[row];
			sink->nulls[i] = vector_is_null(vector, row);
		}
		tuplestore_putvalues(input->reldata, desc, sink->values, sink->nulls);
	}
}

static void
write_net_changes(RowConsumer *self, const Rows *rows)
{
	CommandSink *sink = (CommandSink *) ((char *) self - offsetof(CommandSink, net_changes));
	int count = sink->command.nselected;

	CHECK_FOR_INTERRUPTS();
	for (int row = 0; row < rows->count; row++)
	{
		for (int i = 0; i < count; i++)
		{
			sink->values[i] = rows->columns[i].values[row];
			sink->nulls[i] = vector_is_null(&rows->columns[i], row);
		}
		sink->values[count] = Int64GetDatum(rows->weights != NULL ? rows->weights[row] : 1);
		sink->nulls[count] = false;
		tuplestore_putvalues(sink->output->reldata, sink->output->md.tupdesc, sink->values, sink->nulls);
	}
}

static void
write_rows(RowConsumer *self, const Rows *rows)
{
	CommandSink *sink = (CommandSink *) ((char *) self - offsetof(Sink, write));

	if (sink->netting != NULL)
		netting_add(sink->netting, rows);
	else
		add_rows(sink, sink->output, rows, NULL);
	if (sink->removed != NULL)
		add_rows(sink, sink->written_keys, rows, sink->keys_in_output);
}

static void
remove_rows(RowConsumer *self, const Rows *rows)
{
	CommandSink *sink = (CommandSink *) ((char *) self - offsetof(Sink, remove));

	if (sink->removed != NULL)
		add_rows(sink, sink->superseded_keys, rows, sink->keys_in_removal);
}

static void
begin_batch(Sink *self)
{
	CommandSink *sink = (CommandSink *) self;
	MemoryContext caller = MemoryContextSwitchTo(sink->batch_context);
	List *inputs = sink_command_inputs(&sink->command);

	if (sink->netting != NULL)
		netting_reset(sink->netting);
	sink->output = linitial(inputs);
	sink->removed = list_length(inputs) > 1 ? lsecond(inputs) : NULL;
	if (sink->removed != NULL)
	{
		sink->written_keys = input_create("written", sink->removed->md.tupdesc);
		sink->superseded_keys = input_create("superseded", sink->removed->md.tupdesc);
	}
	MemoryContextSwitchTo(caller);
}

/* Uses up the inputs. */
static void
run(const char *text, List *inputs, const SPIExecuteOptions *options)
{
	const char *adapted = citus_input_adapt(text, inputs);
	ListCell *cell;
	int result;

	SPI_connect();
	foreach(cell, inputs)
	{
		EphemeralNamedRelation input = lfirst(cell);

		input->md.enrtuples = (double) tuplestore_tuple_count(input->reldata);
		SPI_register_relation(input);
	}
	result = adapted != NULL ? citus_input_execute(adapted, inputs, options) : SPI_execute_extended(text, options);
	if (result < 0)
		elog(ERROR, "could not run \"%s\": %s", text, SPI_result_code_string(result));
	SPI_finish();
	foreach(cell, inputs)
		tuplestore_end(((EphemeralNamedRelation) lfirst(cell))->reldata);
}

/* Operators supersede every key that may have lost its row, also those that they write again. */
static void
find_removed_keys(CommandSink *sink)
{
	SPIExecuteOptions options = {.read_only = true, .dest = CreateTuplestoreDestReceiver()};

	SetTuplestoreDestReceiverParams(options.dest, sink->removed->reldata, sink->batch_context, false, NULL, NULL);
	run("TABLE superseded EXCEPT TABLE written", list_make2(sink->superseded_keys, sink->written_keys), &options);
}

static void
name_option_in_error(void *argument)
{
	errcontext("running option \"foreach_batch\"");
}

/* What the command sets ends with it, so that the rest of the batch has the query's settings. */
static void
run_command(CommandSink *sink, List *inputs)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = name_option_in_error};
	SPIExecuteOptions options = {.params = makeParamList(1), .dest = None_Receiver};
	int level = NewGUCNestLevel();

	options.params->params[0] = (ParamExternData){.value = Int64GetDatum(*sink->batch_id), .pflags = PARAM_FLAG_CONST, .ptype = INT8OID};
	error_context_stack = &context;
	run(sink->command.text, inputs, &options);
	error_context_stack = context.previous;
	AtEOXact_GUC(false, level);
}

static int64
finish_batch(Sink *self)
{
	CommandSink *sink = (CommandSink *) self;
	MemoryContext caller = MemoryContextSwitchTo(sink->batch_context);

	if (sink->netting != NULL)
		netting_drain(sink->netting, &sink->net_changes);

	int64 nwritten = tuplestore_tuple_count(sink->output->reldata);
	List *inputs = list_make1(sink->output);

	if (sink->removed != NULL)
	{
		find_removed_keys(sink);
		inputs = lappend(inputs, sink->removed);
	}
	run_command(sink, inputs);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sink->batch_context);
	return nwritten;
}

Sink *
sink_command_open(const SinkCommand *command, const int64 *batch_id)
{
	CommandSink *sink = palloc0(sizeof(CommandSink));
	const SinkSpec *spec = command->spec;
	int width = Max(spec->columns->natts + command->weighted, spec->nkeys);

	sink->base = (Sink){{write_rows}, {remove_rows}, begin_batch, finish_batch};
	sink->command = *command;
	sink->batch_id = batch_id;
	sink->batch_context = AllocSetContextCreate(CurrentMemoryContext, "streaming sink batch", ALLOCSET_DEFAULT_SIZES);
	sink->values = palloc(width * sizeof(Datum));
	sink->nulls = palloc(width * sizeof(bool));
	sink->netting = command->weighted ? netting_create(leading_columns(spec->columns, command->nselected)) : NULL;
	sink->net_changes.push = write_net_changes;
	sink->keys_in_removal = keys_as_selected(spec);
	sink->keys_in_output = palloc(spec->nkeys * sizeof(int));
	for (int i = 0; i < spec->nkeys; i++)
		sink->keys_in_output[i] = spec->keys[sink->keys_in_removal[i]];
	return &sink->base;
}
