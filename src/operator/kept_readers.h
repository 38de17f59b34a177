/*
 * The stores of kept aggregates, for read_state.
 */
#ifndef STREAMING_KEPT_READERS_H
#define STREAMING_KEPT_READERS_H

#include "operator/state_reader.h"

/* Gives the number that an entry of plain bytes stands for.  The position is NULL unless the store is ordered. */
typedef NullableDatum (*EntryNumber)(const StatePosition *position, Bytes value);

/* Shows the store's records, or if it has plain bytes, one bigint of this name. */
extern StateReader *kept_reader_create(const OperatorState *state, int store, const char *name, EntryNumber number);

#endif
