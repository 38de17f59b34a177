/*
 * What the node for a GROUP BY does when its rows have weights.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/builtins.h"

#include "operator/group_changes.h"
#include "operator/kept_readers.h"
#include "operator/session_rows.h"
#include "operator/state_reader.h"
#include "plan/retraction.h"
#include "plan/weighted_aggregate.h"

typedef struct GroupReader
{
	StateReader base;
	GroupChanges *changes;
} GroupReader;

static WeightedAggregates *
divide_aggregates(const AggregateNode *aggregate, bool only_inserts)
{
	WeightedAggregates *weighted = palloc0(sizeof(WeightedAggregates));
	Bitmapset *others = NULL;
	ListCell *cell;

	weighted->output = aggregate->node.columns;
	weighted->places = palloc(list_length(aggregate->aggrefs) * sizeof(int));
	foreach(cell, aggregate->aggrefs)
	{
		List **list = &weighted->in_set;

		if (!aggregate_set_takes_weights(lfirst(cell), only_inserts))
		{
			list = &weighted->others;
			others = bms_add_member(others, foreach_current_index(cell));
		}
		weighted->places[foreach_current_index(cell)] = list_length(*list);
		*list = lappend(*list, lfirst(cell));
	}
	for (int i = -1; (i = bms_next_member(others, i)) >= 0;)
		weighted->places[i] += list_length(weighted->in_set);
	return weighted;
}

static const char *
method_text(const AggregateSpec *spec, int index)
{
	int place = spec->weighted->places[index];
	int in_set = list_length(spec->weighted->in_set);

	return place < in_set ? aggregate_set_tier(spec->set, place) : kept_method(spec->weighted->kept, place - in_set);
}

void
weighted_aggregate_build(PlanNode *node, Planner *planner, RowConsumer *output)
{
	AggregateNode *aggregate = (AggregateNode *) node;
	PlanNode *input = linitial(node->inputs);
	AggregateSpec spec = {
		.key = leading_columns(node->columns, aggregate->nkeys),
		.input = input->columns,
		.naggregates = list_length(aggregate->aggrefs),
		.emission = EMIT_CHANGED,
		.expiry = NO_EXPIRY,
		.grouping_sets = aggregate->grouping_sets,
		.weighted = divide_aggregates(aggregate, input->only_inserts && !aggregate->by_session),
	};

	spec.weighted->by_session = aggregate->by_session;
	spec.weighted->use_native = planner->request->native_aggregates;
	spec.set = aggregate_set_create_weighted(spec.weighted->in_set);

	Operator *op = aggregate_create(&spec, output);

	aggregate->built = spec;
	node_add_line(node, "%s by %s", aggregate->by_session ? "Sessions" : "Aggregate", columns_text(spec.key));
	node_add_obstacles(node, key_obstacles(spec.key));
	for (int i = 0; i < spec.naggregates; i++)
		node_add_line(node, "%s: %s", expr_text(list_nth(aggregate->aggrefs, i), column_names(input->columns)), method_text(&spec, i));
	node_add_line(node, "Output: the old and the new row of each group that changes");

	Operator *eviction = node_add_weighted_operator(node, planner, op, spec.key, aggregate->expiry,
													aggregate->nkeys > 0 ? "The aggregate keeps every group that has rows, which is fine while their number is bounded." : NULL);

	build_weighted_input(node, planner, eviction, input, 0, &op->input);
}

static void
read_groups(StateReader *self, const StateEntries *entries, int column)
{
	self->rows->count = entries->keys.count;
	group_changes_show(((GroupReader *) self)->changes, entries, self->rows->columns);
}

/* Their keys start with the group's, or with as many of those as they have. */
static List *
other_readers(const AggregateNode *aggregate, TupleDesc columns)
{
	const KeptAggregates *kept = aggregate->built.weighted->kept;
	List *readers = NIL;
	ListCell *cell;

	for (int store = 1; aggregate->by_session && store <= SESSION_ROWS_STORES; store++)
		readers = lappend(readers, kept_reader_create(aggregate->node.state, store, NULL, NULL));
	if (kept != NULL)
		readers = list_concat(readers, kept_readers(kept));
	foreach(cell, readers)
	{
		TupleDesc key = ((StateReader *) lfirst(cell))->key;

		for (int i = 0; i < Min(key->natts, aggregate->nkeys); i++)
			namestrcpy(&TupleDescAttr(key, i)->attname, NameStr(TupleDescAttr(columns, i)->attname));
	}
	return readers;
}

List *
weighted_aggregate_readers(const AggregateNode *aggregate, TupleDesc columns)
{
	const OperatorState *state = aggregate->node.state;
	const WeightedAggregates *weighted = aggregate->built.weighted;
	int in_set = list_length(weighted->in_set);
	TupleDesc value = CreateTemplateTupleDesc(1 + in_set);
	GroupReader *reader = palloc(sizeof(GroupReader));

	TupleDescInitBuiltinEntry(value, 1, "rows_in_group", INT8OID, -1, 0);
	for (int i = 0; i < list_length(aggregate->aggrefs); i++)
	{
		if (weighted->places[i] < in_set)
			TupleDescCopyEntry(value, (AttrNumber) (weighted->places[i] + 2), columns, (AttrNumber) (aggregate->nkeys + i + 1));
	}
	reader->changes = weighted->changes;
	reader->base = (StateReader){
		.store_name = state->store_names[0],
		.schema = state->schemas[0],
		.key = leading_columns(columns, aggregate->nkeys),
		.value = value,
		.rows = rows_create(aggregate->nkeys + value->natts),
		.read = read_groups,
	};
	return lcons(reader, other_readers(aggregate, columns));
}
