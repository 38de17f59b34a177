/*
 * A dry run of aggregates, on copies of their groups.
 */
#include "postgres.h"

#include "operator/aggregate_check.h"
#include "operator/group_table.h"
#include "reject/result.h"

struct AggregateCheck
{
	GroupOutput *output;
	RecordType *key_type;
	KeyTable *groups;
};

typedef struct Step
{
	GroupOutput *output;
	const Rows *rows;
	int count;
	bool needs_results;
	char *live[VECTOR_ROWS];
} Step;

static void
accumulate(void *argument)
{
	Step *step = argument;

	aggregate_set_accumulate(step->output->spec->set, step->live, step->rows);
}

/* A group that is output only as it closes need have no result yet, but its kept inputs must be fit for one. */
static void
finalize(void *argument)
{
	Step *step = argument;
	const AggregateSpec *spec = step->output->spec;

	if (spec->emission == EMIT_FINAL && !step->needs_results)
		group_output_replay(step->output, step->live, step->count);
	else
		aggregate_set_finalize(spec->set, step->live, step->count, step->output->rows->columns + spec->key->natts);
}

ErrorData *
aggregate_check_rows(AggregateCheck *check, StateStore *store, const Rows *rows)
{
	const AggregateSpec *spec = check->output->spec;
	const Records *keys = records_pack(check->key_type, rows->columns, rows->count);
	Step step = {check->output, rows};
	uint16 added[VECTOR_ROWS];
	int nadded = key_table_add(check->groups, keys, step.live, added);

	if (nadded > 0)
		groups_load(spec->set, store, keys, step.live, added, nadded);
	return attempt_on_rows(accumulate, &step);
}

ErrorData *
aggregate_check_end(AggregateCheck *check, bool passed, RowConsumer *results)
{
	Rows *rows = check->output->rows;
	Step step = {.output = check->output, .needs_results = results != NULL};
	ErrorData *error = NULL;

	if (key_table_count(check->groups) == 0)
		return NULL;
	for (int64 first = 0; passed && error == NULL && first < key_table_count(check->groups); first += VECTOR_ROWS)
	{
		const Records *keys = key_table_read(check->groups, first, step.live);

		rows->count = step.count = keys->count;
		error = attempt_on_rows(finalize, &step);
		if (error != NULL || results == NULL || !step.needs_results)
			continue;
		records_unpack(check->key_type, keys->items, keys->count, rows->columns);
		rows_push(results, rows);
	}
	key_table_reset(check->groups);
	aggregate_set_reset(check->output->spec->set);
	return error;
}

static void
accumulate_and_replay(void *argument)
{
	Step *step = argument;

	accumulate(step);
	group_output_replay(step->output, step->live, step->count);
}

ErrorData *
aggregate_check_rows_alone(GroupOutput *output, const Rows *rows)
{
	static const Bytes nothing[VECTOR_ROWS];
	Step step = {output, rows, rows->count};

	group_output_load(output, nothing, rows->count, step.live);

	ErrorData *error = attempt_on_rows(accumulate_and_replay, &step);

	aggregate_set_reset(output->spec->set);
	return error;
}

AggregateCheck *
aggregate_check_create(GroupOutput *output, RecordType *key_type)
{
	AggregateCheck *check = palloc(sizeof(AggregateCheck));

	*check = (AggregateCheck){output, key_type, key_table_create(key_type, output->live_size)};
	return check;
}
