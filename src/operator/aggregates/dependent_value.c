/*
 * A subtracting state that gives one of a group's values.  It is meant for a column
 * that the key decides, which has an old and a new value during a batch.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "catalog/table.h"
#include "operator/aggregates/subtracting.h"
#include "operator/aggregates/tally.h"

typedef struct DependentValue
{
	Aggregate base;
	RecordType *type;
} DependentValue;

static void
value_weigh(Aggregate *self, char **live, const Vector *arguments, const int64 *weights, int count)
{
	const Records *values = records_pack(((DependentValue *) self)->type, arguments, count);

	for (int i = 0; i < count; i++)
		tally_add(aggregate_state(self, live[i]), values->items[i], weight_at(weights, i), aggregate_batch_memory(self));
}

static void
value_write(Aggregate *self, void *state, StringInfo out)
{
	tally_write(state, ((DependentValue *) self)->type, out);
}

static void
value_read(Aggregate *self, void *state, StringInfo in)
{
	tally_read(state, ((DependentValue *) self)->type, in, aggregate_batch_memory(self));
}

static void
value_finalize(Aggregate *self, char **live, int count, Vector *result)
{
	for (int i = 0; i < count; i++)
	{
		Bytes value = tally_first(aggregate_state(self, live[i]));

		result->values[i] = 0;
		result->nulls[i] = value.data == NULL;
		if (value.data == NULL)
			continue;
		value.data = memcpy(palloc(value.length), value.data, value.length);
		records_unpack(((DependentValue *) self)->type, &value, 1, &(Vector){&result->values[i], &result->nulls[i]});
	}
}

static const AggregateMethods value_methods = {
	.tier = SUBTRACTING_TIER,
	.state_size = sizeof(Tally),
	.weigh = value_weigh,
	.write = value_write,
	.read = value_read,
	.finalize = value_finalize,
};

Aggregate *
dependent_value_create(const Aggref *aggref)
{
	if (get_func_namespace(aggref->aggfnoid) != catalog_schema() || strcmp(get_func_name(aggref->aggfnoid), "dependent_value") != 0)
		return NULL;

	DependentValue *self = palloc0(sizeof(DependentValue));
	TupleDesc column = CreateTemplateTupleDesc(1);

	TupleDescInitEntry(column, 1, "value", aggref->aggtype, exprTypmod((Node *) linitial_node(TargetEntry, aggref->args)->expr), 0);
	self->type = record_type_create(column, false);
	subtracting_aggregate_init(&self->base, &value_methods);
	return &self->base;
}
