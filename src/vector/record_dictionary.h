/*
 * Stands in for the hash function of a type that can only be sorted.
 */
#ifndef STREAMING_RECORD_DICTIONARY_H
#define STREAMING_RECORD_DICTIONARY_H

#include "utils/typcache.h"

typedef struct RecordDictionary RecordDictionary;

/* The process's dictionary for this type and collation.  It lasts at least as long as the current context. */
extern RecordDictionary *record_dictionary_attach(const TypeCacheEntry *type, Oid collation);

/* Equal values always get the same number, and others seldom do. */
extern uint32 record_dictionary_number(RecordDictionary *dictionary, Datum value);

#endif
