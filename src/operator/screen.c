/*
 * The stateless steps that read the sources, as a trial.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "operator/fragment.h"
#include "operator/screen.h"
#include "reject/blame.h"
#include "source/sieve.h"
#include "vector/row_stash.h"

/* Past this, fewer source rows are tried at once. */
#define MAX_HELD_BYTES ((Size) 32 * 1024 * 1024)

/* The check of a join pairs the rows of its two gates without an index on time. */
#define MAX_PAIRED_ROWS ((int64) 4 * VECTOR_ROWS)

typedef struct Gate
{
	RowConsumer input;
	Screen *screen;
	RowConsumer *output;
	bool lasts;
	bool feeds_sink;
	Meter *sender;
	Meter *receiver;
	Rows borrowed; /* the output, if it need not be copied */
	RowStash *copies;
	LateTest late_test; /* if its last release had late rows */
	void *late_arg;
	TupleDesc columns;
	Blames *blames;	   /* if rows of its last release failed */
	InputCheck *check; /* or NULL */
} Gate;

typedef struct SavedMeter
{
	Meter *meter;
	int64 rows_in;
	int64 rows_out;
} SavedMeter;

struct Screen
{
	Trial trial;
	List *gates;
	List *fragments;	 /* each before those that it feeds */
	List *table_readers; /* those of them that read static tables */
	List *meters;
	RowConsumer *sink_check;
	List *checked_gates;

	/* Of the trial that runs. */
	Meter *source_meter;
	bool borrows;
	bool splittable;
	bool gave_up;
	Size held_bytes;
};

/* The gate whose rows are being passed on.  After an error, a new screen clears it. */
static Gate *open_gate;

static void
gate_push(RowConsumer *self, const Rows *rows)
{
	Gate *gate = (Gate *) self;
	Screen *screen = gate->screen;

	gate->sender = meter_current();
	if (gate->lasts && screen->borrows)
	{
		Assert(gate->borrowed.count == 0);
		rows_slice(rows, 0, rows->count, &gate->borrowed);
	}
	else if (screen->splittable && screen->held_bytes > MAX_HELD_BYTES)
		screen->gave_up = true;
	else
	{
		screen->held_bytes -= row_stash_bytes(gate->copies);
		row_stash_add(gate->copies, rows);
		screen->held_bytes += row_stash_bytes(gate->copies);
	}
}

/* The held vector that starts at "*next", which is moved on; NULL after the last. */
static const Rows *
gate_read(Gate *gate, int64 *next)
{
	int64 count = gate->borrowed.count + row_stash_count(gate->copies);

	if (*next >= count)
		return NULL;

	const Rows *rows = gate->borrowed.count > 0 ? &gate->borrowed : row_stash_read(gate->copies, *next, count);

	CHECK_FOR_INTERRUPTS();
	*next += rows->count;
	return rows;
}

static void
gate_push_held(Gate *gate, RowConsumer *consumer)
{
	const Rows *rows;

	for (int64 next = 0; (rows = gate_read(gate, &next)) != NULL;)
		rows_push(consumer, rows);
}

static void
screen_begin(Trial *self, bool single_push, bool splittable)
{
	Screen *screen = (Screen *) self;
	ListCell *cell;

	self->starts_slowly = screen->checked_gates != NIL;
	foreach(cell, screen->fragments)
		self->starts_slowly |= !fragment_prepare(lfirst(cell));
	foreach(cell, screen->meters)
	{
		SavedMeter *saved = lfirst(cell);

		*saved = (SavedMeter){saved->meter, saved->meter->rows_in, saved->meter->rows_out};
	}
	screen->source_meter = meter_current();
	screen->borrows = single_push && !self->starts_slowly;
	screen->splittable = splittable;
	screen->gave_up = false;
	screen->held_bytes = 0;
}

static bool
holds_too_many_pairs(const Screen *screen)
{
	int full_gates = 0;
	ListCell *cell;

	foreach(cell, screen->checked_gates)
		full_gates += row_stash_count(((Gate *) lfirst(cell))->copies) > MAX_PAIRED_ROWS;
	return full_gates > 1;
}

static bool
screen_complete(Trial *self, bool to_keep)
{
	Screen *screen = (Screen *) self;
	ListCell *cell;

	foreach(cell, screen->fragments)
		fragment_drain(lfirst(cell));
	if (screen->gave_up || (to_keep && screen->splittable && holds_too_many_pairs(screen)))
		return false;
	foreach(cell, screen->gates)
	{
		if (to_keep && screen->sink_check != NULL && ((Gate *) lfirst(cell))->feeds_sink)
			gate_push_held(lfirst(cell), screen->sink_check);
	}
	return true;
}

static ErrorData *
screen_check(Trial *self)
{
	const List *gates = ((Screen *) self)->checked_gates;
	ErrorData *error = NULL;
	ListCell *cell;

	foreach(cell, gates)
	{
		Gate *gate = lfirst(cell);
		const Rows *rows;

		gate->check->is_one_row = !gate->screen->splittable;
		for (int64 next = 0; error == NULL && (rows = gate_read(gate, &next)) != NULL;)
			error = gate->check->try_rows(gate->check, rows);
	}
	foreach(cell, gates)
	{
		InputCheck *check = ((Gate *) lfirst(cell))->check;
		ErrorData *last_error = check->end(check, error == NULL);

		error = error != NULL ? error : last_error;
	}
	return error;
}

static bool
screen_holds_late_rows(Trial *self)
{
	ListCell *cell;

	foreach(cell, ((Screen *) self)->gates)
	{
		Gate *gate = lfirst(cell);
		const Rows *rows;

		for (int64 next = 0; gate->late_test != NULL && (rows = gate_read(gate, &next)) != NULL;)
		{
			if (gate->late_test(gate->late_arg, rows))
				return true;
		}
	}
	return false;
}

static void
end_trial(Screen *screen)
{
	ListCell *cell;

	foreach(cell, screen->gates)
	{
		Gate *gate = lfirst(cell);

		gate->borrowed.count = 0;
		row_stash_reset(gate->copies);
	}
	foreach(cell, screen->fragments)
		fragment_forget(lfirst(cell));
	meter_switch(screen->source_meter);
}

static bool
screen_release(Trial *self)
{
	Screen *screen = (Screen *) self;
	bool any_late = false;
	ListCell *cell;

	foreach(cell, screen->gates)
	{
		Gate *gate = lfirst(cell);

		gate->late_test = NULL;
		if (gate->borrowed.count == 0 && row_stash_count(gate->copies) == 0)
			continue;
		meter_switch(gate->sender);
		open_gate = gate;
		gate_push_held(gate, gate->output);
		open_gate = NULL;
		any_late |= gate->late_test != NULL;
	}
	end_trial(screen);
	return any_late;
}

static void
screen_discard(Trial *self)
{
	Screen *screen = (Screen *) self;
	ListCell *cell;

	foreach(cell, screen->meters)
	{
		const SavedMeter *saved = lfirst(cell);

		saved->meter->rows_in = saved->rows_in;
		saved->meter->rows_out = saved->rows_out;
	}
	end_trial(screen);
}

bool
screen_note_late(LateTest test, void *arg)
{
	/* Rows that have passed another operator have left the gate's receiver. */
	if (open_gate == NULL || meter_current() != open_gate->receiver)
		return false;
	open_gate->late_test = test;
	open_gate->late_arg = arg;
	return true;
}

bool
screen_blame(const Rows *rows, int row, ErrorData *error)
{
	Gate *gate = open_gate;

	if (gate == NULL || meter_current() != gate->receiver)
		return false;
	if (gate->blames == NULL)
		gate->blames = blames_create(GetMemoryChunkContext(gate), gate->columns);
	blames_add(gate->blames, rows, row, error);
	gate->screen->trial.has_blames = true;
	return true;
}

static const ErrorData *
screen_find_blame(Trial *self, bool settle)
{
	const ErrorData *error = NULL;
	ListCell *cell;

	foreach(cell, ((Screen *) self)->gates)
	{
		Gate *gate = lfirst(cell);
		const Rows *rows;

		for (int64 next = 0; gate->blames != NULL && (rows = gate_read(gate, &next)) != NULL;)
		{
			const ErrorData *found = blames_find(gate->blames, rows, settle);

			error = found != NULL ? found : error;
		}
	}
	return error;
}

static void
screen_end_blames(Trial *self)
{
	ListCell *cell;

	foreach(cell, ((Screen *) self)->gates)
	{
		Gate *gate = lfirst(cell);

		if (gate->blames != NULL)
			blames_end(gate->blames);
		gate->blames = NULL;
	}
	self->has_blames = false;
}

static bool
screen_begin_probe(Trial *self)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, ((Screen *) self)->table_readers)
		any |= fragment_begin_probe(lfirst(cell));
	return any;
}

static bool
screen_end_probe(Trial *self)
{
	bool any = false;
	ListCell *cell;

	foreach(cell, ((Screen *) self)->table_readers)
		any |= fragment_end_probe(lfirst(cell));
	return any;
}

Screen *
screen_create(void)
{
	Screen *screen = palloc0(sizeof(Screen));

	screen->trial = (Trial){screen_begin, screen_complete, screen_check, screen_holds_late_rows, screen_release, screen_discard};
	screen->trial.begin_probe = screen_begin_probe;
	screen->trial.end_probe = screen_end_probe;
	screen->trial.find_blame = screen_find_blame;
	screen->trial.end_blames = screen_end_blames;
	open_gate = NULL;
	return screen;
}

Trial *
screen_trial(Screen *screen)
{
	return &screen->trial;
}

RowConsumer *
screen_add_gate(Screen *screen, TupleDesc columns, bool feeds_sink, Meter *receiver, RowConsumer *output)
{
	Gate *gate = palloc(sizeof(Gate));

	*gate = (Gate){
		.input.push = gate_push,
		.screen = screen,
		.columns = columns,
		.output = output,
		.receiver = receiver,
		.feeds_sink = feeds_sink,
		.borrowed.columns = palloc(columns->natts * sizeof(Vector)),
		.copies = row_stash_create(columns),
	};
	screen->gates = lappend(screen->gates, gate);
	return &gate->input;
}

void
screen_let_borrow(RowConsumer *gate)
{
	((Gate *) gate)->lasts = true;
}

void
screen_add_fragment(Screen *screen, Operator *fragment, bool reads_tables)
{
	screen->fragments = lcons(fragment, screen->fragments);
	if (reads_tables)
		screen->table_readers = lappend(screen->table_readers, fragment);
}

void
screen_add_check(Screen *screen, const RowConsumer *output, InputCheck *check)
{
	ListCell *cell;

	/* In the order of their release. */
	screen->checked_gates = NIL;
	foreach(cell, screen->gates)
	{
		Gate *gate = lfirst(cell);

		if (gate->output == output)
			gate->check = check;
		if (gate->check != NULL)
			screen->checked_gates = lappend(screen->checked_gates, gate);
	}
}

void
screen_add_meter(Screen *screen, Meter *meter)
{
	SavedMeter *saved = palloc0(sizeof(SavedMeter));

	saved->meter = meter;
	screen->meters = lappend(screen->meters, saved);
}

void
screen_begin_alone(Screen *screen, const BatchInfo *batch)
{
	ListCell *cell;

	open_gate = NULL;
	meter_begin_batch();
	foreach(cell, screen->fragments)
		((Operator *) lfirst(cell))->begin(lfirst(cell), batch);
}

void
screen_set_sink_check(Screen *screen, RowConsumer *check)
{
	screen->sink_check = check;
}
