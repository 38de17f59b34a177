/*
 * The stored form of a single value.
 *
 * Stored bytes outlive OIDs, which a restore changes.  So a value that holds
 * one (an enum, a composite, an array or range of such) is stored in a form
 * without it, which depends on no setting.  Any other is stored as it is.
 */
#ifndef STREAMING_STORED_H
#define STREAMING_STORED_H

#include "lib/stringinfo.h"

typedef struct StoredType StoredType;

extern StoredType *stored_type_create(Oid oid, int32 typmod);

/* Are values stored as the bytes of their datums? */
extern bool stored_type_is_raw(const StoredType *type);

/* A number that a restore keeps, and that differs between types whose stored forms do. */
extern uint32 stored_type_tag(const StoredType *type);

/* Appends a value that is not NULL, in any toasted form, and its length. */
extern void stored_value_write(StoredType *type, Datum value, StringInfo out);

/*
 * Reads a value at in->cursor into the current context, and moves the cursor.
 * Bytes that end too soon raise ERRCODE_DATA_CORRUPTED.
 */
extern Datum stored_value_read(StoredType *type, StringInfo in);

#endif
