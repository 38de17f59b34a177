/*
 * Rows that failed past a gate (see operator/screen.h), while their source rows
 * are sought.  They are known again by a hash of their bytes.
 */
#ifndef STREAMING_REJECT_BLAME_H
#define STREAMING_REJECT_BLAME_H

#include "vector/vector.h"

typedef struct Blames Blames;

/* The code of the "error" of a row that was late. */
#define BLAME_LATE ERRCODE_SUCCESSFUL_COMPLETION

/* In a child of "parent", until it is ended. */
extern Blames *blames_create(MemoryContext parent, TupleDesc columns);
extern void blames_add(Blames *blames, const Rows *rows, int row, ErrorData *error);

/* The error of one of these rows, or NULL.  With "settle", they are no longer sought. */
extern const ErrorData *blames_find(Blames *blames, const Rows *rows, bool settle);

/* Those still sought, as after a volatile function, are set aside as result rows. */
extern void blames_end(Blames *blames);

#endif
