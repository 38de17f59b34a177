/*
 * A dry run of a stateful operator: would this input raise a data error in it?
 *
 * Plans have these only after such an error (see worker/careful.h).  A check is
 * called outside any subtransaction, since reading a store cannot be rolled back,
 * and makes its own for what it evaluates.  Errors are in the current context.
 */
#ifndef STREAMING_INPUT_CHECK_H
#define STREAMING_INPUT_CHECK_H

#include "vector/vector.h"

typedef struct InputCheck InputCheck;

struct InputCheck
{
	/* Takes the rows as if those tried since the last end() had come before them. */
	ErrorData *(*try_rows)(InputCheck *self, const Rows *rows);

	/* Forgets the rows.  If all have "passed", it may find an error that shows only now. */
	ErrorData *(*end)(InputCheck *self, bool passed);

	/* If not NULL, gets the groups as the rows would leave them, or the pairs that they would make.  It must not raise. */
	RowConsumer *results;

	bool is_one_row; /* set before end(): do the rows stem from a single one, which an error would set aside? */
};

/* For input that has no source rows to blame: passes on the rows that pass the check, and sets the others aside. */
extern RowConsumer *input_check_filter(InputCheck *check, TupleDesc columns, RowConsumer *output);

#endif
