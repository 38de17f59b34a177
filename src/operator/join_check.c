/*
 * A dry run of a join's condition.
 *
 * A row is paired with the other side's stored rows, and with those on trial
 * with it, as when a stream is joined to itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "operator/join_check.h"
#include "operator/stateful.h"
#include "reject/result.h"
#include "vector/key_table.h"

typedef struct TriedRow
{
	struct TriedRow *earlier; /* with the same key */
	Timestamp time;
	Bytes value;
} TriedRow;

typedef struct SideCheck
{
	InputCheck base;
	const JoinSpec *spec;
	int index;
	struct SideCheck *other;
	StateStore *const *store;
	const Timestamp *late_watermark;
	RecordType *key_type;
	RecordType *value_type;
	Rows *unpacked;
	Carry timely;
	Carry probers;
	Carry gathered;
	KeyTable *tried; /* the payload is a key's latest TriedRow */
	MemoryContext tried_memory;

	/* For the vector at hand. */
	const Rows *rows;
	ErrorData *error;
	Rows pairs;
	Carry passed;
	int npassing;
	uint16 passing[VECTOR_ROWS];
	uint16 origins[VECTOR_ROWS];
	Bytes partners[VECTOR_ROWS];
	int64 low[VECTOR_ROWS];
	int64 high[VECTOR_ROWS];
} SideCheck;

static void
evaluate_condition(void *argument)
{
	SideCheck *check = argument;

	check->npassing = vector_expr_select(check->spec->condition, &check->pairs, check->passing);
}

static void
try_pairs(SideCheck *check)
{
	Rows *partners = check->other->unpacked;
	const Rows *own = carry_rows(&check->gathered, check->rows, check->origins, check->pairs.count);
	const Rows *left = check->index == LEFT_SIDE ? own : partners;
	const Rows *right = check->index == LEFT_SIDE ? partners : own;

	records_unpack(check->other->value_type, check->partners, check->pairs.count, partners->columns);
	memcpy(check->pairs.columns, left->columns, left->ncolumns * sizeof(Vector));
	memcpy(check->pairs.columns + left->ncolumns, right->columns, right->ncolumns * sizeof(Vector));
	check->npassing = check->pairs.count;
	if (check->spec->condition != NULL)
		check->error = attempt_on_rows(evaluate_condition, check);
	if (check->error == NULL && check->base.results != NULL && check->spec->type != JOIN_ANTI)
		rows_push(check->base.results, carry_selected(&check->passed, &check->pairs, check->passing, check->npassing));
	check->pairs.count = 0;
}

static bool
add_partner(void *argument, int row, StatePosition position, Bytes value)
{
	SideCheck *check = argument;

	if (check->error != NULL)
		return false;
	check->origins[check->pairs.count] = row;
	check->partners[check->pairs.count] = value;
	if (++check->pairs.count == VECTOR_ROWS)
		try_pairs(check);
	return true;
}

static void
add_tried_partners(SideCheck *check, const Records *keys)
{
	char *latest[VECTOR_ROWS];

	key_table_find(check->other->tried, keys, latest);
	for (int row = 0; row < keys->count && check->error == NULL; row++)
	{
		CHECK_FOR_INTERRUPTS();
		for (const TriedRow *tried = latest[row] != NULL ? *(TriedRow **) latest[row] : NULL; tried != NULL; tried = tried->earlier)
		{
			if (tried->time >= check->low[row] && tried->time <= check->high[row])
				(void) add_partner(check, row, (StatePosition){0}, tried->value);
		}
	}
}

static void
remember_rows(SideCheck *check, const Records *keys)
{
	const Records *values = records_pack(check->value_type, check->rows->columns, check->rows->count);
	char *latest[VECTOR_ROWS];
	uint16 added[VECTOR_ROWS];

	(void) key_table_add(check->tried, keys, latest, added);
	for (int row = 0; row < keys->count; row++)
	{
		TriedRow *tried = MemoryContextAlloc(check->tried_memory, MAXALIGN(sizeof(TriedRow)) + values->items[row].length);
		char *copy = (char *) tried + MAXALIGN(sizeof(TriedRow));

		memcpy(copy, values->items[row].data, values->items[row].length);
		*tried = (TriedRow){*(TriedRow **) latest[row], join_time_of(&check->spec->sides[check->index], check->rows, row), {copy, values->items[row].length}};
		*(TriedRow **) latest[row] = tried;
	}
}

/* The rows that are not late, and can match. */
static const Rows *
select_probers(SideCheck *check, const Rows *rows)
{
	const Expiry *lateness = &check->spec->sides[check->index].lateness;
	uint16 selected[VECTOR_ROWS];
	int count = 0;

	rows = without_late_rows(lateness, *check->late_watermark, rows, &check->timely);
	for (int row = 0; row < rows->count; row++)
	{
		selected[count] = row;
		count += join_can_match(check->spec, check->index, rows, row);
	}
	return carry_selected(&check->probers, rows, selected, count);
}

static ErrorData *
side_try_rows(InputCheck *self, const Rows *input)
{
	SideCheck *check = (SideCheck *) self;
	StateStore *store = *check->other->store;
	const Rows *rows = select_probers(check, input);

	if (rows->count == 0 || (check->spec->condition == NULL && self->results == NULL))
		return NULL;

	const Records *keys = records_pack(check->key_type, rows->columns + check->unpacked->ncolumns, rows->count);

	for (int row = 0; row < rows->count; row++)
		join_partner_times(check->spec, check->index, rows, row, &check->low[row], &check->high[row]);
	check->rows = rows;
	check->error = NULL;
	add_tried_partners(check, keys);
	store->methods->prefix_scan(store, keys, check->low, check->high, add_partner, check);
	if (check->pairs.count > 0)
		try_pairs(check);
	if (check->error == NULL)
		remember_rows(check, keys);
	return check->error;
}

static ErrorData *
side_end(InputCheck *self, bool passed)
{
	SideCheck *check = (SideCheck *) self;

	key_table_reset(check->tried);
	MemoryContextReset(check->tried_memory);
	return NULL;
}

void
join_checks_create(const JoinSpec *spec, const OperatorState *state, const Timestamp *late_watermark, InputCheck **checks)
{
	SideCheck *sides = palloc0(2 * sizeof(SideCheck));
	int width = spec->sides[LEFT_SIDE].values->natts + spec->sides[RIGHT_SIDE].values->natts;

	for (int index = LEFT_SIDE; index <= RIGHT_SIDE; index++)
	{
		SideCheck *check = &sides[index];
		TupleDesc values = spec->sides[index].values;

		check->base = (InputCheck){side_try_rows, side_end};
		check->spec = spec;
		check->index = index;
		check->other = &sides[1 - index];
		check->store = &state->stores[index];
		check->late_watermark = late_watermark;
		check->key_type = record_type_create(spec->key, true);
		check->value_type = record_type_create(values, false);
		check->unpacked = rows_create(values->natts);
		carry_init_all(&check->timely, values->natts + spec->key->natts);
		carry_init_all(&check->probers, values->natts + spec->key->natts);
		carry_init_all(&check->gathered, values->natts);
		carry_init_all(&check->passed, width);
		check->tried = key_table_create(check->key_type, sizeof(TriedRow *));
		check->tried_memory = AllocSetContextCreate(CurrentMemoryContext, "streaming join check", ALLOCSET_DEFAULT_SIZES);
		check->pairs = (Rows){.ncolumns = width, .columns = palloc0(width * sizeof(Vector))};
		checks[index] = &check->base;
	}
}
