/*
 * Aggregates that keep their input rows, and are computed from them anew.
 *
 * Rows stay in their stored form, in order of arrival: a bit for each NULL, and
 * then the other values.  Constants are left out.  DISTINCT keeps one row of
 * each byte string, which works for types that cannot be hashed; rows that are
 * equal but spelled apart (1.0 and 1.00) are weeded out after the sort.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/sortsupport.h"

#include "operator/aggregates/input_list.h"
#include "operator/aggregates/support.h"
#include "vector/stored.h"

typedef struct RowFormat
{
	int ncolumns;
	int nstored;
	StoredType **types;		  /* NULL for a constant */
	NullableDatum *constants; /* by column */
} RowFormat;

typedef struct InputsAggregate
{
	Aggregate base;
	SupportFunctions *support;
	RowFormat arguments; /* with the sort keys that are not arguments */
	RowFormat direct;
	List *sort_clauses;
	bool is_distinct;
	bool is_row_count; /* the result is the number of rows kept */
	StringInfoData row;
} InputsAggregate;

typedef struct InputsState
{
	InputList rows;
	InputList direct; /* the first row's direct arguments, unless all are constants */
} InputsState;

typedef struct SortKeys
{
	int count;
	SortSupport keys; /* ssup_attno is the column, from 0 */
} SortKeys;

static void
format_init(RowFormat *format, List *expressions)
{
	ListCell *cell;

	format->ncolumns = list_length(expressions);
	format->types = palloc0(format->ncolumns * sizeof(StoredType *));
	format->constants = palloc0(format->ncolumns * sizeof(NullableDatum));
	foreach(cell, expressions)
	{
		Node *node = lfirst(cell);
		int i = foreach_current_index(cell);

		if (IsA(node, TargetEntry))
			node = (Node *) ((TargetEntry *) node)->expr;
		if (IsA(node, Const))
		{
			format->constants[i].value = ((Const *) node)->constvalue;
			format->constants[i].isnull = ((Const *) node)->constisnull;
		}
		else
		{
			format->types[i] = stored_type_create(exprType(node), exprTypmod(node));
			format->nstored++;
		}
	}
}

/* The result is valid until "out" is used again. */
static Bytes
encode_row(const RowFormat *format, const Vector *columns, int row, StringInfo out)
{
	int position = 0;

	resetStringInfo(out);
	for (int i = 0; i < format->nstored; i += BITS_PER_BYTE)
		appendStringInfoCharMacro(out, 0);
	for (int i = 0; i < format->ncolumns; i++)
	{
		if (format->types[i] == NULL)
			continue;
		if (vector_is_null(&columns[i], row))
			out->data[position / BITS_PER_BYTE] |= 1 << (position % BITS_PER_BYTE);
		else
			stored_value_write(format->types[i], columns[i].values[row], out);
		position++;
	}
	return (Bytes){.data = out->data, .length = out->len};
}

static void
decode_row(const RowFormat *format, Bytes row, NullableDatum *values)
{
	StringInfoData in = reader_of(row.data, row.length);
	const char *nulls = get_bytes(&in, (format->nstored + BITS_PER_BYTE - 1) / BITS_PER_BYTE);
	int position = 0;

	for (int i = 0; i < format->ncolumns; i++)
	{
		if (format->types[i] == NULL)
		{
			values[i] = format->constants[i];
			continue;
		}
		values[i].isnull = (nulls[position / BITS_PER_BYTE] >> (position % BITS_PER_BYTE)) & 1;
		values[i].value = values[i].isnull ? 0 : stored_value_read(format->types[i], &in);
		position++;
	}
}

static void
keep_row(InputsAggregate *self, InputsState *state, Bytes row)
{
	if (self->is_distinct)
		input_list_add_distinct(&state->rows, row, aggregate_batch_memory(&self->base));
	else
		input_list_append(&state->rows, row, aggregate_batch_memory(&self->base));
	if (state->rows.length > AGGREGATE_MAX_GROUP_BYTES)
		report_oversized_state(self->base.function);
}

static void
inputs_note_direct(Aggregate *base, char **live, const Vector *direct, int count)
{
	InputsAggregate *self = (InputsAggregate *) base;

	if (self->direct.nstored == 0)
		return;
	for (int i = 0; i < count; i++)
	{
		InputsState *state = aggregate_state(base, live[i]);

		if (state->direct.count == 0)
			input_list_append(&state->direct, encode_row(&self->direct, direct, i, &self->row),
							  aggregate_batch_memory(base));
	}
}

static void
inputs_accumulate(Aggregate *base, char **live, const Vector *arguments, int count)
{
	InputsAggregate *self = (InputsAggregate *) base;

	for (int i = 0; i < count; i++)
	{
		keep_row(self, aggregate_state(base, live[i]), encode_row(&self->arguments, arguments, i, &self->row));
		ResetExprContext(base->memory->call);
	}
}

static void
inputs_merge(Aggregate *base, char **into, char **from, int count)
{
	for (int i = 0; i < count; i++)
	{
		InputsState *state = aggregate_state(base, into[i]);
		const InputsState *other = aggregate_state(base, from[i]);
		StringInfoData rows = reader_of(other->rows.data, other->rows.length);
		StringInfoData direct = reader_of(other->direct.data, other->direct.length);

		if (state->direct.count == 0 && other->direct.count > 0)
			input_list_append(&state->direct, input_list_next(&direct), aggregate_batch_memory(base));
		for (uint32 j = 0; j < other->rows.count; j++)
		{
			CHECK_FOR_INTERRUPTS();
			keep_row((InputsAggregate *) base, state, input_list_next(&rows));
		}
	}
}

static void
inputs_write(Aggregate *base, void *state, StringInfo out)
{
	const InputsState *inputs = state;

	put_unsigned(out, STATE_TAG_INPUTS);
	input_list_write(&inputs->rows, out);
	if (((InputsAggregate *) base)->direct.nstored > 0)
		input_list_write(&inputs->direct, out);
}

static void
inputs_read(Aggregate *base, void *state, StringInfo in)
{
	InputsState *inputs = state;
	int64 tag = get_count(in);

	if (tag != STATE_TAG_INPUTS)
		report_unexpected_tag(base->function, tag);
	input_list_read(&inputs->rows, in, aggregate_batch_memory(base));
	if (((InputsAggregate *) base)->direct.nstored > 0)
		input_list_read(&inputs->direct, in, aggregate_batch_memory(base));
}

static SortKeys
prepare_sort(const InputsAggregate *self)
{
	SortKeys sort = {.count = list_length(self->sort_clauses)};
	ListCell *cell;

	sort.keys = palloc0(sort.count * sizeof(SortSupportData));
	foreach(cell, self->sort_clauses)
	{
		SortGroupClause *clause = lfirst(cell);
		TargetEntry *entry = get_sortgroupclause_tle(clause, self->support->aggref->args);
		SortSupport key = &sort.keys[foreach_current_index(cell)];

		key->ssup_cxt = CurrentMemoryContext;
		key->ssup_collation = exprCollation((Node *) entry->expr);
		key->ssup_nulls_first = clause->nulls_first;
		key->ssup_attno = entry->resno - 1;
		PrepareSortSupportFromOrderingOp(clause->sortop, key);
	}
	return sort;
}

static int
compare_rows(const NullableDatum *a, const NullableDatum *b, const SortKeys *sort)
{
	for (int i = 0; i < sort->count; i++)
	{
		int column = sort->keys[i].ssup_attno;
		int order = ApplySortComparator(a[column].value, a[column].isnull,
										b[column].value, b[column].isnull, &sort->keys[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

/* Rows lie in one array, so their addresses break ties by arrival. */
static int
compare_rows_stably(const void *a, const void *b, void *sort)
{
	const NullableDatum *left = *(NullableDatum *const *) a;
	const NullableDatum *right = *(NullableDatum *const *) b;
	int order = compare_rows(left, right, sort);

	return order != 0 ? order : (left > right) - (left < right);
}

/* Called in the call memory. */
static void
replay_in_arrival_order(InputsAggregate *self, const InputList *list, Transition *transition)
{
	StringInfoData reader = reader_of(list->data, list->length);

	for (uint32 i = 0; i < list->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		decode_row(&self->arguments, input_list_next(&reader), support_inputs(self->support));
		support_advance(self->support, transition);
		ResetExprContext(self->base.memory->call);
	}
}

/* Called in the call memory. */
static void
replay_sorted(InputsAggregate *self, const InputList *list, Transition *transition, SortKeys *sort)
{
	MemoryContext replay = self->base.memory->replay->ecxt_per_tuple_memory;
	Size width = self->arguments.ncolumns;
	NullableDatum *values = MemoryContextAllocHuge(replay, list->count * width * sizeof(NullableDatum));
	NullableDatum **rows = MemoryContextAllocHuge(replay, list->count * sizeof(NullableDatum *));
	StringInfoData reader = reader_of(list->data, list->length);
	MemoryContext caller = MemoryContextSwitchTo(replay);

	for (uint32 i = 0; i < list->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		rows[i] = &values[i * width];
		decode_row(&self->arguments, input_list_next(&reader), rows[i]);
	}
	qsort_interruptible(rows, list->count, sizeof(NullableDatum *), compare_rows_stably, sort);
	MemoryContextSwitchTo(caller);

	for (uint32 i = 0; i < list->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!self->is_distinct || i == 0 || compare_rows(rows[i - 1], rows[i], sort) != 0)
		{
			memcpy(support_inputs(self->support), rows[i], self->support->ninputs * sizeof(NullableDatum));
			support_advance(self->support, transition);
		}
		ResetExprContext(self->base.memory->call);
	}
}

/* In the replay memory, since a final function may reset the call memory. */
static NullableDatum *
direct_arguments(InputsAggregate *self, const InputsState *state)
{
	const RowFormat *format = &self->direct;
	MemoryContext caller = MemoryContextSwitchTo(self->base.memory->replay->ecxt_per_tuple_memory);
	NullableDatum *values = palloc(format->ncolumns * sizeof(NullableDatum));
	StringInfoData reader = reader_of(state->direct.data, state->direct.length);

	if (state->direct.count > 0)
		decode_row(format, input_list_next(&reader), values);
	else
		for (int i = 0; i < format->ncolumns; i++)
			values[i] = format->types[i] == NULL ? format->constants[i] : (NullableDatum){.isnull = true};
	MemoryContextSwitchTo(caller);
	return values;
}

static NullableDatum
recompute(InputsAggregate *self, const InputsState *state, SortKeys *sort, MemoryContext target)
{
	AggregateMemory *memory = self->base.memory;
	Transition transition = {0};
	NullableDatum result;

	if (self->is_row_count)
		return (NullableDatum){.value = Int64GetDatum(state->rows.count)};

	if (sort->count > 0)
		replay_sorted(self, &state->rows, &transition, sort);
	else
		replay_in_arrival_order(self, &state->rows, &transition);
	result = support_finalize(self->support, &transition, direct_arguments(self, state), target);
	ReScanExprContext(memory->replay);
	ResetExprContext(memory->call);
	return result;
}

static void
inputs_finalize(Aggregate *base, char **live, int count, Vector *result)
{
	InputsAggregate *self = (InputsAggregate *) base;
	SortKeys sort = prepare_sort(self);
	MemoryContext target = MemoryContextSwitchTo(base->memory->call->ecxt_per_tuple_memory);

	support_choose_home(self->support, base->memory->replay);
	for (int i = 0; i < count; i++)
	{
		NullableDatum value = recompute(self, aggregate_state(base, live[i]), &sort, target);

		result->values[i] = value.value;
		result->nulls[i] = value.isnull;
	}
	MemoryContextSwitchTo(target);
}

static const AggregateMethods inputs_methods = {
	.tier = "input values",
	.state_size = sizeof(InputsState),
	.note_direct = inputs_note_direct,
	.accumulate = inputs_accumulate,
	.merge = inputs_merge,
	.write = inputs_write,
	.read = inputs_read,
	.finalize = inputs_finalize,
};

/* Is it count(DISTINCT x), for an x whose values are equal only if their bytes are? */
static bool
counts_distinct_bytes(const Aggref *aggref)
{
	Node *argument;

	if (aggref->aggfnoid != F_COUNT_ANY || aggref->aggdistinct == NIL || aggref->aggorder != NIL)
		return false;
	argument = (Node *) linitial_node(TargetEntry, aggref->args)->expr;
	switch (getBaseType(exprType(argument)))
	{
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
			return true;
		case TEXTOID:
		case VARCHAROID:
			return OidIsValid(exprCollation(argument)) && get_collation_isdeterministic(exprCollation(argument));
		default:
			return false;
	}
}

/* The common aggregates that take any values. */
static bool
takes_any_input(const Aggref *aggref)
{
	switch (aggref->aggfnoid)
	{
		case F_ARRAY_AGG_ANYNONARRAY:
		case F_COUNT_ANY:
		case F_JSON_AGG:
		case F_JSONB_AGG:
		case F_STRING_AGG_BYTEA_BYTEA:
		case F_STRING_AGG_TEXT_TEXT:
			return true;
		default:
			return AGGKIND_IS_ORDERED_SET(aggref->aggkind) && aggref->aggfnoid < FirstGenbkiObjectId;
	}
}

Aggregate *
inputs_aggregate_create(SupportFunctions *support)
{
	InputsAggregate *self = palloc0(sizeof(InputsAggregate));
	const Aggref *aggref = support->aggref;

	self->base.methods = &inputs_methods;
	self->base.skips_nulls = support_skips_nulls(support);
	self->base.can_merge = true;
	self->base.replay_can_fail = !takes_any_input(aggref);
	self->support = support;
	format_init(&self->arguments, aggref->args);
	format_init(&self->direct, aggref->aggdirectargs);
	self->is_distinct = aggref->aggdistinct != NIL;
	self->is_row_count = counts_distinct_bytes(aggref);

	/* DISTINCT's clauses begin with ORDER BY's.  An ordered-set aggregate sorts for itself. */
	if (!AGGKIND_IS_ORDERED_SET(aggref->aggkind))
		self->sort_clauses = self->is_distinct ? aggref->aggdistinct : aggref->aggorder;
	initStringInfo(&self->row);
	return &self->base;
}
