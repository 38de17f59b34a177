/*
 * Reading jsonb where it lies, in the on-disk form that utils/jsonb.h describes.
 *
 * The server's own functions need a document aligned, and so a copy of each one
 * that has a short header.
 */
#ifndef STREAMING_JSONB_VIEW_H
#define STREAMING_JSONB_VIEW_H

#include "utils/jsonb.h"

#include "vector/characters.h"
#include "vector/decimal.h"

/* An object with more keys than this is searched by halves. */
#define JSON_FEW_KEYS 16

/* A scalar or a container. */
typedef struct JsonItem
{
	Bytes bytes; /* without padding */
	uint32 type; /* JENTRY_ISSTRING and so on */
} JsonItem;

static pg_attribute_always_inline uint32
json_word(const char *at)
{
	uint32 word;

	memcpy(&word, at, sizeof(word));
	return word;
}

/* A document that is only a scalar is an array of it, with JB_FSCALAR. */
static inline JsonItem
json_root(Datum document)
{
	Pointer pointer = DatumGetPointer(document);

	return (JsonItem){{VARDATA_ANY(pointer), VARSIZE_ANY_EXHDR(pointer)}, JENTRY_ISCONTAINER};
}

/* Is it a container with any of these flags? */
static inline bool
json_is(JsonItem item, uint32 flags)
{
	return item.type == JENTRY_ISCONTAINER && (json_word(item.bytes.data) & flags) != 0;
}

/* Of elements, or of keys. */
static inline uint32
json_count(JsonItem container)
{
	return json_word(container.bytes.data) & JB_CMASK;
}

static pg_attribute_always_inline JEntry
json_entry(JsonItem container, uint32 index)
{
	return json_word(container.bytes.data + sizeof(uint32) + index * sizeof(JEntry));
}

/* An entry holds its child's length or its end. */
static pg_attribute_always_inline uint32
json_end(JEntry entry, uint32 start)
{
	return JBE_OFFLENFLD(entry) + (JBE_HAS_OFF(entry) ? 0 : start);
}

/* "data" follows the container's entries. */
static pg_attribute_always_inline JsonItem
json_item(const char *data, JEntry entry, uint32 start)
{
	uint32 end = json_end(entry, start);

	if (JBE_ISNUMERIC(entry) || JBE_ISCONTAINER(entry))
		start = INTALIGN(start);
	return (JsonItem){{data + start, end - start}, entry & JENTRY_TYPEMASK};
}

/* An array's children are its elements; an object's are all its keys, then all its values. */
extern JsonItem json_child(JsonItem container, uint32 index);

extern bool json_search_object(JsonItem object, Bytes key, JsonItem *value);

/* False if "object" is none, or lacks the key. */
static pg_attribute_always_inline bool
json_field(JsonItem object, Bytes key, JsonItem *value)
{
	const char *data;
	uint32 count;
	uint32 start = 0;

	if (!json_is(object, JB_FOBJECT))
		return false;
	count = json_count(object);
	if (unlikely(count > JSON_FEW_KEYS))
		return json_search_object(object, key, value);

	data = object.bytes.data + sizeof(uint32) + 2 * count * sizeof(JEntry);
	for (uint32 i = 0; i < count; i++)
	{
		uint32 end = json_end(json_entry(object, i), start);

		if (end - start == key.length && same_bytes(data + start, key))
		{
			for (uint32 between = i + 1; between < i + count; between++)
				end = json_end(json_entry(object, between), end);
			*value = json_item(data, json_entry(object, i + count), end);
			return true;
		}
		start = end;
	}
	return false;
}

/* False if "array" is none, or too short.  A negative index counts from the end. */
extern bool json_element(JsonItem array, int64 index, JsonItem *value);

/* False for any other item, and for a number that is no decimal. */
static inline bool
json_decimal(JsonItem item, Decimal *result)
{
	Size header;

	if (item.type != JENTRY_ISNUMERIC)
		return false;
	header = VARATT_IS_1B(item.bytes.data) ? VARHDRSZ_SHORT : VARHDRSZ;
	return decimal_from_bytes(item.bytes.data + header, item.bytes.length - header, result);
}

#endif
