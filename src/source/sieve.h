/*
 * Finding the source rows that raise a data error, or that come too late.
 *
 * A block of rows is tried in a subtransaction, and what comes of it is held
 * back until it has raised no error.  A block that fails is split.
 */
#ifndef STREAMING_SIEVE_H
#define STREAMING_SIEVE_H

#include "source/source.h"

/* The stateless steps that read the sources. */
typedef struct Trial Trial;

struct Trial
{
	/* Before the subtransaction.  "splittable": may it give up, if its output is too large to hold? */
	void (*begin)(Trial *self, bool single_push, bool splittable);

	/* In the subtransaction, after the rows were pushed.  Returns false if it gave up. */
	bool (*complete)(Trial *self, bool to_keep);

	/* After the subtransaction: the error that the output would raise in a stateful operator, if those are checked. */
	ErrorData *(*check)(Trial *self);

	/* Is any of the output like that which was late in the last release? */
	bool (*holds_late_rows)(Trial *self);

	/* One of these ends it.  The first passes the output on, and says whether any was late. */
	bool (*release)(Trial *self);
	void (*discard)(Trial *self);

	/* If output failed after its release: the error of any like it, which with "settle" is sought no more. */
	bool has_blames;
	const ErrorData *(*find_blame)(Trial *self, bool settle);
	void (*end_blames)(Trial *self);

	/* Around a try: could an expression on static tables alone fail in it, and has one? */
	bool (*begin_probe)(Trial *self);
	bool (*end_probe)(Trial *self);

	/* Known after the first begin() of a batch. */
	bool starts_slowly; /* PostgreSQL runs a part of it, or a check loads state */
};

/* What becomes of a source's bad rows. */
struct RowGuard
{
	Trial *trial;
	bool skips;		 /* else an error is raised */
	bool only_looks; /* nothing is released */
	bool satisfied;	 /* no more rows need be tried */

	/* Gets one row, and its error or NULL if it is late. */
	void (*set_aside)(RowGuard *self, const Source *source, const Rows *row, const ErrorData *error);
};

typedef struct SieveSpec
{
	const Source *source;

	/* Measures rows and pushes them.  What that changes lies in the "size" bytes at "reading". */
	void (*deliver)(void *reading, const Rows *rows, TimestampTz written_at);
	void *reading;
	Size size;
	bool pushes; /* else the rows are only measured now, and are set aside when they are read again */
} SieveSpec;

typedef struct Sieve Sieve;

/* For a source that has a guard.  Rows may wait in the sieve until it is ended. */
extern Sieve *sieve_begin(const SieveSpec *spec);
extern void sieve_add(Sieve *sieve, const Rows *rows, TimestampTz written_at);
extern void sieve_end(Sieve *sieve);

#endif
