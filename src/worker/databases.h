/*
 * What the launcher knows of the server's databases.
 */
#ifndef STREAMING_DATABASES_H
#define STREAMING_DATABASES_H

typedef enum DatabaseState
{
	DATABASE_OPEN,
	DATABASE_CLOSED, /* it takes no connections */
	DATABASE_DROPPED,
	DATABASE_UNKNOWN /* it is dropped, or newer than the last refresh */
} DatabaseState;

extern void databases_watch(void);

/* Reads pg_database again if it has changed.  Call it without the slots' lock. */
extern void databases_refresh(void);

/* Never DATABASE_UNKNOWN for one database on both sides of a refresh. */
extern DatabaseState database_state(Oid database);

/* Claims a slot for the next open database that no scout has seen, if there is one.  Needs the slots' lock. */
extern void databases_send_scout(void);

#endif
