/*
 * Reporting and surviving damage to what a query has stored.
 *
 * Damage is ERRCODE_DATA_CORRUPTED.  A checksum finds accidents, but readers
 * trust no length, count or code even behind one.  Only the inside of a value,
 * such as a jsonb or an aggregate's serial form, is left to the checksum.
 */
#ifndef STREAMING_DAMAGE_H
#define STREAMING_DAMAGE_H

/* For an ereport() that does not know its query. */
extern int errhint_damage(void);

/* Makes a copied error that reports damage name its query and the way out, unless it does. */
extern void damage_name_query(ErrorData *error, const char *name);

/* Reports a NULL in a row of one of our tables.  "nullable" has a bit for each column that may be. */
extern void damage_check_nulls(const char *table, const bool *nulls, int count, uint64 nullable);

/*
 * Calls a function in a subtransaction and the current memory context.  Returns
 * false if it met damage; any other error is passed on.
 */
extern bool damage_try(void (*function)(void *arg), void *arg);

#endif
