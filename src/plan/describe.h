/*
 * Names and texts for the parts of a plan.
 */
#ifndef STREAMING_DESCRIBE_H
#define STREAMING_DESCRIBE_H

#include "nodes/parsenodes.h"

#include "operator/expiry.h"

/* The column's name if the expression is one, the function's if it is a call, else NULL. */
extern char *expr_name(Query *query, Node *expr);

/* An expression over Vars with index 1 as SQL, given their names as String nodes. */
extern char *expr_text(Node *expr, List *names);
extern List *column_names(TupleDesc columns);

extern const char *columns_text(TupleDesc columns);
extern char *length_text(int64 microseconds);
extern char *expiry_text(TupleDesc columns, const Expiry *expiry);
extern const char *evaluation_text(bool is_native);

#endif
