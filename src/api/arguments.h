/*
 * Reading the arguments that the SQL functions share, and checking rights.
 */
#ifndef STREAMING_ARGUMENTS_H
#define STREAMING_ARGUMENTS_H

#include "fmgr.h"

#include "catalog/definition.h"
#include "runtime/compat.h"

typedef enum Access
{
	ACCESS_WATCH, /* the owner, or pg_monitor */
	ACCESS_MANAGE /* the owner */
} Access;

/* Raises an error if the argument is NULL. */
extern Datum argument_required(FunctionCallInfo fcinfo, int position, const char *name);
extern char *argument_text(FunctionCallInfo fcinfo, int position, const char *name);

/* When a timeout argument expires; NO_DEADLINE if it is NULL. */
extern TimestampTz argument_deadline(FunctionCallInfo fcinfo, int position);

/* The query that the first argument names, if the current user has the right. */
extern Definition *argument_query(FunctionCallInfo fcinfo, Access access);

/* The same, with the query's lock, for a function that writes.  May return NULL if "missing_ok". */
extern Definition *argument_locked_query(FunctionCallInfo fcinfo, const char *function, TimestampTz deadline,
										 bool missing_ok);

extern bool query_is_accessible(const Definition *definition, Access access);
pg_noreturn extern void report_missing_query(const char *name);

/* Raises an error on a standby, in a read-only transaction, and until the schema is updated. */
extern void require_writable(const char *function);

/* Refuses to wait for a query that this transaction has changed. */
extern void require_committed_for_wait(const Definition *definition);

extern Datum uuid_datum(const pg_uuid_t *uuid);

#endif
