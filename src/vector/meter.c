/*
 * Rows and time for each step of a plan.
 *
 * The clock is read when a vector enters a step and when it comes back.  That
 * is too dear for the one-row vectors of small transactions, so most of those
 * run on their source's time, and one in SAMPLE_PERIOD tells how much of that
 * to move to each step.  Rows are always counted.
 */
#include "postgres.h"

#include "vector/meter.h"

#define SMALL_VECTOR_ROWS 256
#define SMALL_VECTORS_TIMED 32

/* A prime, so as not to fall in step with a pattern in the input. */
#define SAMPLE_PERIOD 31

/*
 * A step this slow can afford the clock, so sampling starts anew.  Nor is its
 * time scaled up, as the process may just have been descheduled.
 */
#define SLOW_STEP_MS 0.05

typedef enum Timing
{
	TIMING_EXACT,
	TIMING_SAMPLE,
	TIMING_SKIPPED
} Timing;

typedef struct Probe
{
	RowConsumer input;
	Meter *meter;
	RowConsumer *consumer;
} Probe;

static Meter no_step;
static Meter *current = &no_step;
static Meter *charged = &no_step; /* with the time since "mark" */
static Meter *source = &no_step;
static instr_time mark;
static Timing timing;
static int64 small_vectors;

static void
charge(void)
{
	instr_time start = mark;

	INSTR_TIME_SET_CURRENT(mark);
	INSTR_TIME_ACCUM_DIFF(charged->measured, mark, start);
	if (small_vectors == 0 || charged == source || charged->works_in_bursts)
		return;

	instr_time elapsed = mark;

	INSTR_TIME_SUBTRACT(elapsed, start);
	if (INSTR_TIME_GET_MILLISEC(elapsed) > SLOW_STEP_MS)
		small_vectors = 0;
	else if (timing == TIMING_SAMPLE)
	{
		double moved_ms = Min(INSTR_TIME_GET_MILLISEC(elapsed) * (SAMPLE_PERIOD - 1), meter_ms(source));

		charged->estimated_ms += moved_ms;
		source->estimated_ms -= moved_ms;
	}
}

static inline Meter *
switch_to(Meter *meter)
{
	Meter *previous = current;
	Meter *payer = timing == TIMING_SKIPPED && !meter->works_in_bursts ? source : meter;

	if (payer != charged)
	{
		charge();
		charged = payer;
	}
	current = meter;
	return previous;
}

Meter *
meter_switch(Meter *meter)
{
	return switch_to(meter != NULL ? meter : &no_step);
}

Meter *
meter_current(void)
{
	return current;
}

Meter *
meter_begin_burst(Meter *meter)
{
	meter->works_in_bursts = true;
	return switch_to(meter);
}

void
meter_end_burst(Meter *caller)
{
	switch_to(caller)->works_in_bursts = false;
}

static void
probe_push(RowConsumer *self, const Rows *rows)
{
	const Probe *probe = (const Probe *) self;
	Meter *sender = switch_to(probe->meter);

	sender->rows_out += rows->count;
	probe->meter->rows_in += rows->count;
	probe->consumer->push(probe->consumer, rows);
	switch_to(sender);
}

static void
source_probe_push(RowConsumer *self, const Rows *rows)
{
	const Probe *probe = (const Probe *) self;

	source = probe->meter;
	source->rows_in += rows->count;
	if (rows->count < SMALL_VECTOR_ROWS && ++small_vectors > SMALL_VECTORS_TIMED)
		timing = (small_vectors - SMALL_VECTORS_TIMED) % SAMPLE_PERIOD == 0 ? TIMING_SAMPLE : TIMING_SKIPPED;
	probe->consumer->push(probe->consumer, rows);
	timing = TIMING_EXACT;
}

RowConsumer *
meter_input(Meter *meter, RowConsumer *consumer)
{
	Probe *probe = palloc(sizeof(Probe));

	*probe = (Probe){.input.push = probe_push, .meter = meter, .consumer = consumer};
	return &probe->input;
}

RowConsumer *
meter_source_input(Meter *meter, RowConsumer *consumer)
{
	RowConsumer *input = meter_input(meter, consumer);

	input->push = source_probe_push;
	return input;
}

void
meter_begin_batch(void)
{
	current = charged = source = &no_step;
	timing = TIMING_EXACT;
	small_vectors = 0;
	meter_reset(&no_step);
	INSTR_TIME_SET_CURRENT(mark);
}

void
meter_reset(Meter *meter)
{
	*meter = (Meter){.works_in_bursts = meter->works_in_bursts};
}

double
meter_ms(const Meter *meter)
{
	return INSTR_TIME_GET_MILLISEC(meter->measured) + meter->estimated_ms;
}

instr_time
meter_own_clock(void)
{
	instr_time own = charged->measured;
	instr_time now;

	INSTR_TIME_SET_CURRENT(now);
	INSTR_TIME_ACCUM_DIFF(own, now, mark);
	return own;
}
