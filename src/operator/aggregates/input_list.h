/*
 * A list of byte strings in order of arrival, which can also act as a set.
 *
 * Each item is its length and then its bytes, so the list is its own stored
 * form.  Zeroes are an empty list.  Memory comes from "memory", which must be
 * the same in each call.
 */
#ifndef STREAMING_AGGREGATE_INPUT_LIST_H
#define STREAMING_AGGREGATE_INPUT_LIST_H

#include "operator/aggregates/encoding.h"
#include "vector/record.h"

typedef struct InputList
{
	char *data;
	uint32 length;
	uint32 capacity;
	uint32 count;
	uint32 nslots; /* a power of two; 0 until the list is used as a set */
	uint32 *slots; /* offsets in data, plus 1 */
} InputList;

extern void input_list_append(InputList *list, Bytes item, MemoryContext memory);
extern void input_list_add_distinct(InputList *list, Bytes item, MemoryContext memory);

extern void input_list_write(const InputList *list, StringInfo out);
extern void input_list_read(InputList *list, StringInfo in, MemoryContext memory);

/* Takes the next item from reader_of(list->data, list->length). */
static inline Bytes
input_list_next(StringInfo reader)
{
	int64 length = get_count(reader);

	return (Bytes){.data = get_bytes(reader, length), .length = (uint32) length};
}

#endif
