/*
 * Rows and time for each step of a plan.
 *
 * At any moment of a batch one step is current: the time is its own, and the
 * rows that are pushed are its output.  So the steps' times add up to the whole.
 */
#ifndef STREAMING_METER_H
#define STREAMING_METER_H

#include "portability/instr_time.h"

#include "vector/vector.h"

typedef struct Meter
{
	int64 rows_in;
	int64 rows_out;
	instr_time measured;
	double estimated_ms;  /* for vectors that were not timed; what a step gains, its source loses */
	bool works_in_bursts; /* samples would miss those, so it is always timed */
} Meter;

/* A consumer that passes rows on to a step's own, with that step current. */
extern RowConsumer *meter_input(Meter *meter, RowConsumer *consumer);

/* The same for what a source reads, which must be current.  Of many small vectors, only some are timed. */
extern RowConsumer *meter_source_input(Meter *meter, RowConsumer *consumer);

/* Makes a step current, or none for NULL, and returns the one that was. */
extern Meter *meter_switch(Meter *meter);

extern Meter *meter_current(void);

/* Switches around work that is done once in a batch, and so must not be left to a sample. */
extern Meter *meter_begin_burst(Meter *meter);
extern void meter_end_burst(Meter *caller);

/* Forgets the current step, which an error may have left behind. */
extern void meter_begin_batch(void);

extern void meter_reset(Meter *meter);
extern double meter_ms(const Meter *meter);

/* A clock that stands still while another step than the current one works. */
extern instr_time meter_own_clock(void);

#endif
