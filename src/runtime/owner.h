/*
 * Running as a query's owner, with the settings it was created under.
 */
#ifndef STREAMING_OWNER_H
#define STREAMING_OWNER_H

#include "utils/array.h"

typedef struct OwnerScope
{
	Oid outer_user;
	int outer_security;
	int guc_level;
} OwnerScope;

/* The session's settings that can change what a SELECT returns, as "name=value". */
extern ArrayType *owner_settings_capture(void);

/* Makes captured settings this process's own.  Needs a transaction, which must commit. */
extern void owner_settings_adopt(ArrayType *settings);

/* For a worker, which connects as a superuser: makes the owner its session_user, which rights may rest on. */
extern void owner_become(Oid owner);

/*
 * Starts a security-restricted operation as the owner; "settings" may be NULL.
 * Leaving it undoes any change of a setting.  An abort leaves it too.
 */
extern OwnerScope owner_enter(Oid owner, ArrayType *settings);
extern void owner_leave(const OwnerScope *scope);

/* The same for a role that has not chosen the present search_path, and whose functions must not follow it. */
extern OwnerScope owner_enter_unasked(Oid owner);

#endif
