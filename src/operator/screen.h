/*
 * The stateless steps between the sources and the first state or the sink, as
 * a trial (see source/sieve.h).  Gates at their ends hold the output back.
 */
#ifndef STREAMING_SCREEN_H
#define STREAMING_SCREEN_H

#include "operator/input_check.h"
#include "operator/operator.h"
#include "vector/meter.h"

typedef struct Screen Screen;

extern Screen *screen_create(void);
extern struct Trial *screen_trial(Screen *screen);

/* The parts are added from the sink down.  "receiver" is the meter of the step that "output" leads to. */
extern RowConsumer *screen_add_gate(Screen *screen, TupleDesc columns, bool feeds_sink, Meter *receiver, RowConsumer *output);
extern void screen_add_fragment(Screen *screen, Operator *fragment, bool reads_tables);

/* Says that vector steps make at most one vector for the gate of each from the source, which lasts until the next. */
extern void screen_let_borrow(RowConsumer *gate);

/* The rows for the gate that leads to "output" must also pass this check. */
extern void screen_add_check(Screen *screen, const RowConsumer *output, InputCheck *check);

/* Its counts are put back when a trial is discarded. */
extern void screen_add_meter(Screen *screen, Meter *meter);

/* For a batch in which no other operator runs. */
extern void screen_begin_alone(Screen *screen, const BatchInfo *batch);

/*
 * Gives "check", unless it is NULL, the rows that go straight to the sink, while
 * they are still on trial.  A data error in it sets their source row aside.
 */
extern void screen_set_sink_check(Screen *screen, RowConsumer *check);

/*
 * An operator calls this from its push() if it drops rows as late.  "test" says
 * whether input like that of the push holds a late row.  Returns true if the
 * source rows will be found and set aside, and false if the input came through no gate.
 */
typedef bool (*LateTest)(void *arg, const Rows *rows);

extern bool screen_note_late(LateTest test, void *arg);

/* The same for one row of an operator's input that has raised an error further on. */
extern bool screen_blame(const Rows *rows, int row, ErrorData *error);

#endif
