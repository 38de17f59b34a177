/*
 * Running a fragment, as vector steps or through PostgreSQL's executor.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"

#include "operator/fragment.h"
#include "operator/lookup.h"
#include "operator/prepared_select.h"
#include "operator/static_probe.h"
#include "vector/row_buffer.h"
#include "vector/weights.h"

/* A plan is kept for each factor of 8 in the input's size, so that a small batch probes an index. */
#define SIZE_CLASS_BITS 3
#define SIZE_CLASSES (64 / SIZE_CLASS_BITS + 1)

typedef enum Route
{
	ROUTE_UNDECIDED,
	ROUTE_STEPS,
	ROUTE_EXECUTOR
} Route;

typedef struct Inlet
{
	RowConsumer consumer;
	RowConsumer collector;
	RowConsumer *metered_collector;
	struct Fragment *fragment;
	const FragmentInput *input;
	EphemeralNamedRelationData relation; /* its tuplestore exists only during a batch */
	Datum *values;
	bool *nulls;
} Inlet;

typedef struct Fragment
{
	Operator base;
	FragmentSpec spec;
	Inlet *inlets;
	QueryEnvironment *environment;
	RowBuffer *buffer;
	PreparedSelect *selects[SIZE_CLASSES];
	MemoryContext memory;
	MemoryContext batch_memory;
	Route route;
	int64 batch_rows;
	int64 collected_rows;

	/* See static_probe.h. */
	bool probe_is_made;
	PreparedSelect *probe;	 /* or NULL */
	Route route_after_probe; /* undecided, unless one is under way */
	bool in_static_expression;
} Fragment;

static void
unload_lookups(Fragment *fragment)
{
	ListCell *cell;

	foreach(cell, fragment->spec.lookups)
		lookup_unload(lfirst(cell));
}

static bool
load_lookups(Fragment *fragment)
{
	ListCell *cell;

	foreach(cell, fragment->spec.lookups)
	{
		if (!lookup_load(lfirst(cell), fragment->batch_rows))
		{
			unload_lookups(fragment);
			return false;
		}
	}
	return true;
}

static void
start_collecting(Fragment *fragment)
{
	MemoryContext previous = MemoryContextSwitchTo(fragment->batch_memory);

	for (int i = 0; i < fragment->spec.ninputs; i++)
		fragment->inlets[i].relation.reldata = tuplestore_begin_heap(false, false, work_mem);
	MemoryContextSwitchTo(previous);
	fragment->collected_rows = 0;
	fragment->route = ROUTE_EXECUTOR;
}

static void
collect(RowConsumer *self, const Rows *rows)
{
	Inlet *inlet = (Inlet *) ((char *) self - offsetof(Inlet, collector));

	for (int row = 0; row < rows->count; row++)
	{
		int column = -1;

		while ((column = bms_next_member(inlet->input->used, column)) >= 0)
		{
			inlet->values[column] = rows->columns[column].values[row];
			inlet->nulls[column] = vector_is_null(&rows->columns[column], row);
		}
		if (inlet->fragment->spec.weighted)
		{
			inlet->values[inlet->input->weight_column] = Int64GetDatum(row_weight(rows, row));
			inlet->nulls[inlet->input->weight_column] = false;
		}
		if (inlet->input->numbered)
		{
			column = inlet->input->columns->natts - 1;
			inlet->values[column] = Int64GetDatum(inlet->fragment->collected_rows + row);
			inlet->nulls[column] = false;
		}
		tuplestore_putvalues(inlet->relation.reldata, inlet->input->columns, inlet->values, inlet->nulls);
	}
	inlet->fragment->collected_rows += rows->count;
}

static void
stop_collecting(Fragment *fragment)
{
	for (int i = 0; i < fragment->spec.ninputs; i++)
		tuplestore_end(fragment->inlets[i].relation.reldata);
	MemoryContextReset(fragment->batch_memory);
}

static void
choose_route(Fragment *fragment)
{
	if (fragment->spec.steps != NULL && load_lookups(fragment))
		fragment->route = ROUTE_STEPS;
	else
		start_collecting(fragment);
}

static void
inlet_push(RowConsumer *self, const Rows *rows)
{
	Inlet *inlet = (Inlet *) self;
	Fragment *fragment = inlet->fragment;

	if (fragment->route == ROUTE_UNDECIDED)
		choose_route(fragment);
	rows_push(fragment->route == ROUTE_STEPS ? fragment->spec.steps : inlet->metered_collector, rows);
}

static bool
set_input_size(Node *node, void *rows)
{
	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		if (((RangeTblEntry *) node)->rtekind == RTE_NAMEDTUPLESTORE)
			((RangeTblEntry *) node)->enrtuples = *(double *) rows;
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, set_input_size, rows, QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, set_input_size, rows);
}

static PreparedSelect *
select_for_batch(Fragment *fragment)
{
	if (fragment->route_after_probe != ROUTE_UNDECIDED)
		return fragment->probe;

	int64 count = Max(fragment->collected_rows, 1);
	int size_class = pg_leftmost_one_pos64(count) / SIZE_CLASS_BITS;

	if (fragment->selects[size_class] == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(fragment->memory);
		Query *query = copyObject(fragment->spec.query);
		double rows = (double) count;

		set_input_size((Node *) query, &rows);
		fragment->selects[size_class] = prepared_select_create(query);
		MemoryContextSwitchTo(previous);
	}
	return fragment->selects[size_class];
}

static void
fragment_begin(Operator *self, const BatchInfo *batch)
{
	Fragment *fragment = (Fragment *) self;

	fragment->route = fragment->route_after_probe = ROUTE_UNDECIDED;
	fragment->batch_rows = batch->input_rows;
}

static void
fragment_finish(Operator *self, const BatchInfo *batch)
{
	Fragment *fragment = (Fragment *) self;

	if (fragment->route == ROUTE_UNDECIDED && fragment->spec.runs_without_rows)
		start_collecting(fragment);
	if (fragment->route == ROUTE_STEPS)
		unload_lookups(fragment);
	if (fragment->route != ROUTE_EXECUTOR)
		return;

	if (fragment->collected_rows > 0 || fragment->spec.runs_without_rows)
		prepared_select_run(select_for_batch(fragment), fragment->environment, fragment->buffer, NULL);
	stop_collecting(fragment);
}

bool
fragment_prepare(Operator *self)
{
	Fragment *fragment = (Fragment *) self;

	if (fragment->route == ROUTE_UNDECIDED)
	{
		choose_route(fragment);

		/* An error in planning, as in folding a constant, must not be taken for a row's. */
		if (fragment->route == ROUTE_EXECUTOR)
			(void) prepared_select_cost(select_for_batch(fragment));
	}
	return fragment->route == ROUTE_STEPS;
}

bool
fragment_drain(Operator *self)
{
	Fragment *fragment = (Fragment *) self;

	if (fragment->route != ROUTE_EXECUTOR || fragment->collected_rows == 0)
		return false;

	Meter *caller = meter_switch(fragment->spec.meter);

	prepared_select_run(select_for_batch(fragment), fragment->environment, fragment->buffer, NULL);
	meter_switch(caller);
	return true;
}

void
fragment_forget(Operator *self)
{
	Fragment *fragment = (Fragment *) self;

	if (fragment->route != ROUTE_EXECUTOR || fragment->collected_rows == 0)
		return;
	row_buffer_clear(fragment->buffer);
	stop_collecting(fragment);
	start_collecting(fragment);
}

static void
make_probe(Fragment *fragment)
{
	MemoryContext previous = MemoryContextSwitchTo(fragment->memory);
	Query *query = static_probe_query(fragment->spec.query);

	if (query != NULL)
	{
		set_input_size((Node *) query, &(double){1});
		fragment->probe = prepared_select_create(query);
		prepared_select_bind(fragment->probe, static_probe_params(&fragment->in_static_expression));
	}
	fragment->probe_is_made = true;
	MemoryContextSwitchTo(previous);
}

bool
fragment_begin_probe(Operator *self)
{
	Fragment *fragment = (Fragment *) self;

	if (!fragment->probe_is_made)
		make_probe(fragment);
	if (fragment->probe == NULL)
		return false;
	fragment->route_after_probe = fragment->route;
	fragment->in_static_expression = false;
	if (fragment->route == ROUTE_STEPS)
		start_collecting(fragment);
	return true;
}

bool
fragment_end_probe(Operator *self)
{
	Fragment *fragment = (Fragment *) self;

	if (fragment->route_after_probe == ROUTE_UNDECIDED)
		return false;
	if (fragment->route_after_probe == ROUTE_STEPS)
		stop_collecting(fragment);
	fragment->route = fragment->route_after_probe;
	fragment->route_after_probe = ROUTE_UNDECIDED;
	return fragment->in_static_expression;
}

static void
inlet_init(Inlet *inlet, Fragment *fragment, const FragmentInput *input)
{
	int width = input->columns->natts;

	inlet->consumer.push = inlet_push;
	inlet->collector.push = collect;
	inlet->metered_collector = meter_input(fragment->spec.meter, &inlet->collector);
	inlet->fragment = fragment;
	inlet->input = input;
	inlet->relation.md.name = pstrdup(input->name);
	inlet->relation.md.tupdesc = input->columns;
	inlet->relation.md.enrtype = ENR_NAMED_TUPLESTORE;
	inlet->values = palloc0(width * sizeof(Datum));
	inlet->nulls = palloc(width * sizeof(bool));
	memset(inlet->nulls, true, width * sizeof(bool));
	register_ENR(fragment->environment, &inlet->relation);
}

Operator *
fragment_create(const FragmentSpec *spec, RowConsumer *output)
{
	Fragment *fragment = palloc0(sizeof(Fragment));

	fragment->base.begin = fragment_begin;
	fragment->base.finish = fragment_finish;
	fragment->spec = *spec;
	fragment->environment = create_queryEnv();
	fragment->inlets = palloc0(spec->ninputs * sizeof(Inlet));
	for (int i = 0; i < spec->ninputs; i++)
		inlet_init(&fragment->inlets[i], fragment, &spec->inputs[i]);
	if (spec->weighted)
		fragment->buffer = row_buffer_create(with_bigint_column(spec->columns, "weight"), weights_from_last_column(output));
	else
		fragment->buffer = row_buffer_create(spec->columns, output);
	fragment->memory = CurrentMemoryContext;
	fragment->batch_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming fragment input", ALLOCSET_DEFAULT_SIZES);
	return &fragment->base;
}

RowConsumer *
fragment_input(Operator *fragment, int index)
{
	return &((Fragment *) fragment)->inlets[index].consumer;
}
