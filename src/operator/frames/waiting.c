/*
 * Rows that wait for the watermark.  An entry's key is the partition's, and then
 * the row's serial number: the batch's id and a count.  They are only read as
 * they expire, so an ordered store would cost more for nothing.
 */
#include "postgres.h"

#include "operator/frames/waiting.h"

#define SERIAL_BITS 30

typedef struct ClosedPartitions
{
	Operator base;
	RowConsumer due;
	WaitingRows waiting;
} ClosedPartitions;

void
waiting_init(WaitingRows *waiting, const FramesSpec *spec, OperatorState *state, RowConsumer *due)
{
	TupleDesc key = with_bigint_column(leading_columns(spec->input, spec->nkeys), "arrival");
	int width = spec->input->natts;

	state->store_names[FRAMES_WAITING] = "waiting";
	state->schemas[FRAMES_WAITING] = (StateSchema){.key = key, .value = spec->input};
	waiting->state = state;
	waiting->spec = spec;
	waiting->due = due;
	waiting->entry_type = record_type_create(key, true);
	waiting->entry_keys = rows_create(key->natts);
	waiting->key_view = palloc(key->natts * sizeof(Vector));
	waiting->row_type = record_type_create(spec->input, false);
	waiting->late = (LateRows){late_rows_select_expired, waiting, spec->input, &spec->due, &waiting->batch.late_watermark};
	late_rows_declare(&waiting->late, state, NULL);
	waiting->unpacked = rows_create(width + 1);
	carry_init_all(&waiting->timely, width);
	carry_init_all(&waiting->held, width);
	carry_init(&waiting->passed, bms_add_range(NULL, 0, width - 1), width + 1);
}

void
waiting_begin(WaitingRows *waiting, const BatchInfo *batch)
{
	waiting->batch = *batch;
	waiting->serial = 0;
}

static int64
take_serials(WaitingRows *waiting, int count)
{
	int64 first = (int64) ((uint64) waiting->batch.id << SERIAL_BITS) + waiting->serial;

	waiting->serial += count;
	if (waiting->serial >> SERIAL_BITS != 0)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a batch cannot give more than %d rows to a window function", 1 << SERIAL_BITS),
				errhint("Give the source a max_rows_per_batch."));
	return first;
}

static void
store_rows(WaitingRows *waiting, const Rows *rows, Vector serials, int64 *expiries)
{
	StateStore *store = waiting->state->stores[FRAMES_WAITING];

	memcpy(waiting->key_view, rows->columns, waiting->spec->nkeys * sizeof(Vector));
	waiting->key_view[waiting->spec->nkeys] = serials;

	StateEntries entries = {
		.keys = *records_pack(waiting->entry_type, waiting->key_view, rows->count),
		.values = records_pack(waiting->row_type, rows->columns, rows->count)->items,
		.expiries = expiries,
		.are_new = true,
	};

	store->methods->put(store, &entries);
	waiting->state->metrics.rows_updated += rows->count;
}

void
waiting_add(WaitingRows *waiting, const Rows *input)
{
	instr_time start = stopwatch_start();
	const Rows *rows = drop_late_rows(waiting->state, &waiting->spec->due, waiting->batch.late_watermark, input, &waiting->timely);
	int64 serial = take_serials(waiting, rows->count);
	Datum held_serials[VECTOR_ROWS];
	int64 expiries[VECTOR_ROWS];
	Datum serials[VECTOR_ROWS];
	uint16 held[VECTOR_ROWS];
	uint16 passed[VECTOR_ROWS];
	int nheld = 0;
	int npassed = 0;

	late_rows_report(&waiting->late, input);
	for (int row = 0; row < rows->count; row++)
	{
		int64 due = expiry_of(&waiting->spec->due, rows->columns, row);

		if (is_expired(due, waiting->batch.watermark))
		{
			serials[npassed] = Int64GetDatum(serial + row);
			passed[npassed++] = row;
			continue;
		}
		held_serials[nheld] = Int64GetDatum(serial + row);
		expiries[nheld] = due;
		held[nheld++] = row;
	}
	if (nheld > 0)
		store_rows(waiting, carry_selected(&waiting->held, rows, held, nheld), (Vector){held_serials}, expiries);
	if (npassed > 0)
	{
		Rows *due = carry_selected(&waiting->passed, rows, passed, npassed);

		due->columns[waiting->spec->input->natts] = (Vector){serials};
		rows_push(waiting->due, due);
	}
	waiting->state->metrics.updates_ms += stopwatch_ms(start);
}

static void
release_entries(void *arg, const StateEntries *entries)
{
	WaitingRows *waiting = arg;
	Rows *rows = waiting->unpacked;

	rows->count = entries->keys.count;
	records_unpack(waiting->row_type, entries->values, rows->count, rows->columns);
	records_unpack(waiting->entry_type, entries->keys.items, rows->count, waiting->entry_keys->columns);
	rows->columns[rows->ncolumns - 1] = waiting->entry_keys->columns[waiting->spec->nkeys];
	rows_push(waiting->due, rows);
}

void
waiting_release(WaitingRows *waiting)
{
	evict_expired(waiting->state, waiting->state->stores[FRAMES_WAITING], waiting->batch.watermark, release_entries, waiting);
}

static void
closed_push(RowConsumer *self, const Rows *rows)
{
	waiting_add(&((ClosedPartitions *) self)->waiting, rows);
}

static void
closed_output(RowConsumer *self, const Rows *rows)
{
	ClosedPartitions *closed = (ClosedPartitions *) ((char *) self - offsetof(ClosedPartitions, due));

	rows_push(closed->base.output, &(Rows){rows->count, rows->ncolumns - 1, rows->columns});
}

static void
closed_begin(Operator *self, const BatchInfo *batch)
{
	waiting_begin(&((ClosedPartitions *) self)->waiting, batch);
}

static void
closed_finish(Operator *self, const BatchInfo *batch)
{
	waiting_release(&((ClosedPartitions *) self)->waiting);
}

Operator *
closed_partitions_create(const FramesSpec *spec, RowConsumer *output)
{
	ClosedPartitions *closed = palloc0(sizeof(ClosedPartitions));

	closed->base = (Operator){
		.input.push = closed_push,
		.output = output,
		.state = operator_state_create("closedPartitions", (StateSchema){.key = leading_columns(spec->input, spec->nkeys)}),
		.begin = closed_begin,
		.finish = closed_finish,
	};
	closed->due.push = closed_output;
	waiting_init(&closed->waiting, spec, closed->base.state, &closed->due);
	return &closed->base;
}
