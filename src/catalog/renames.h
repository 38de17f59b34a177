/*
 * Following the labels of enums and the attributes of row types through renames
 * and restores.
 *
 * A generation lasts from one CREATE EXTENSION, and so from one restore, to the
 * next.  Within it a member of a type keeps its number: a label's OID, or an
 * attribute's position from 0.  From one to the next it keeps only its name.
 */
#ifndef STREAMING_RENAMES_H
#define STREAMING_RENAMES_H

/* Later generations have greater numbers.  Writers may call this. */
extern int64 generation_current(void);

/* A NULL "new_name" says that the member is dropped. */
extern void rename_record(Oid type, uint32 member, const char *old_name, const char *new_name);

/* Updates the name that a member had in an earlier generation.  Returns false if it has been dropped. */
extern bool rename_follow(Oid type, int64 generation, uint32 member, NameData *name);

#endif
