/*
 * Kernels that take a part of a jsonb document, or cast one.
 */
#include "postgres.h"

#include "common/string.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "vector/jsonb_view.h"
#include "vector/kernel.h"

/* The variants. */
#define AS_JSONB 0
#define AS_TEXT 1

#define SHORT_WINDOW 16

#define CONSTANT_PATH "a constant path that is not empty and holds no NULL"

typedef struct PathStep
{
	Bytes key;
	int64 index; /* past any array's end if the key is no number */
} PathStep;

typedef struct JsonPathSteps
{
	int count;
	PathStep steps[FLEXIBLE_ARRAY_MEMBER];
} JsonPathSteps;

/* Gives the bytes that the server would: its first entry always holds an end. */
static inline bool
give_jsonb(const KernelCall *call, int row, KernelSlot *slot, JsonItem item)
{
	uint32 wrapper[] = {JB_FSCALAR | JB_FARRAY | 1, item.type | JENTRY_HAS_OFF | item.bytes.length};
	Size wrapper_size = item.type == JENTRY_ISCONTAINER ? 0 : sizeof(wrapper);
	char *result = varlena_result(call, row, slot, wrapper_size + item.bytes.length);

	if (wrapper_size > 0)
		memcpy(result, wrapper, sizeof(wrapper));
	bytes_copy(result + wrapper_size, item.bytes);
	return true;
}

/* Makes the bytes from "start" to the slot's end a row's text. */
static inline bool
give_end_of_slot(const KernelCall *call, int row, KernelSlot *slot, char *start)
{
	char *header = start - VARHDRSZ_SHORT;

	SET_VARSIZE_SHORT(header, slot->bytes + sizeof(KernelSlot) - header);
	call->out[row] = PointerGetDatum(header);
	return true;
}

static bool
give_other_text(const KernelCall *call, int row, KernelSlot *slot, JsonItem item)
{
	Decimal number;
	char *start;

	StaticAssertStmt(sizeof(KernelSlot) > DECIMAL_TEXT_ROOM, "a slot must hold a decimal's text");
	switch (item.type)
	{
		case JENTRY_ISSTRING:
			break;
		case JENTRY_ISNULL:
			call->out_nulls[row] = true;
			return true;
		case JENTRY_ISBOOL_TRUE:
			item.bytes = (Bytes){"true", 4};
			break;
		case JENTRY_ISBOOL_FALSE:
			item.bytes = (Bytes){"false", 5};
			break;
		default:
			start = json_decimal(item, &number) ? decimal_print(number, slot->bytes + sizeof(KernelSlot)) : NULL;
			return start != NULL && give_end_of_slot(call, row, slot, start);
	}
	bytes_copy(varlena_result(call, row, slot, item.bytes.length), item.bytes);
	return true;
}

static pg_attribute_always_inline bool
give_item(const KernelCall *call, int row, KernelSlot *slot, JsonItem root, const JsonItem *item)
{
	const char *end;

	if (item == NULL)
	{
		call->out_nulls[row] = true;
		return true;
	}
	if (call->variant == AS_JSONB)
		return give_jsonb(call, row, slot, *item);

	/* A short string is copied with what comes before it, which spares a branch on its length. */
	end = item->bytes.data + item->bytes.length;
	if (likely(item->type == JENTRY_ISSTRING && item->bytes.length <= SHORT_WINDOW && end - root.bytes.data >= SHORT_WINDOW))
	{
		memcpy(slot->bytes + sizeof(KernelSlot) - SHORT_WINDOW, end - SHORT_WINDOW, SHORT_WINDOW);
		return give_end_of_slot(call, row, slot, slot->bytes + sizeof(KernelSlot) - item->bytes.length);
	}
	return give_other_text(call, row, slot, *item);
}

SLOT_KERNEL(take_field)
{
	JsonItem root = json_root(call->left[row]);
	JsonItem item;

	return give_item(call, row, slot, root, json_field(root, varlena_bytes(call->right[row]), &item) ? &item : NULL);
}

SLOT_KERNEL(take_element)
{
	JsonItem root = json_root(call->left[row]);
	JsonItem item;

	return give_item(call, row, slot, root, json_element(root, DatumGetInt32(call->right[row]), &item) ? &item : NULL);
}

static const void *
prepare_path(List *args, Oid collation)
{
	Datum array;
	Datum *keys;
	int count;
	JsonPathSteps *path;

	if (!constant_argument(args, 1, &array) || array_contains_nulls(DatumGetArrayTypeP(array)))
		return NULL;
	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &keys, NULL, &count);
	path = palloc(offsetof(JsonPathSteps, steps) + count * sizeof(PathStep));
	path->count = count;
	for (int i = 0; i < count; i++)
	{
		char *key = TextDatumGetCString(keys[i]);
		char *end;
		int index;

		errno = 0;
		index = strtoint(key, &end, 10);
		path->steps[i].index = errno == 0 && end != key && *end == '\0' ? index : PG_INT32_MAX;
		path->steps[i].key = (Bytes){key, strlen(key)};
	}
	return count > 0 ? path : NULL;
}

SLOT_KERNEL(follow_path)
{
	const JsonPathSteps *path = call->prepared;
	JsonItem root = json_root(call->left[row]);
	JsonItem item = root;
	bool found = !json_is(root, JB_FSCALAR);

	for (int i = 0; found && i < path->count; i++)
		found = json_field(item, path->steps[i].key, &item) || json_element(item, path->steps[i].index, &item);
	return give_item(call, row, slot, root, found ? &item : NULL);
}

static inline bool
read_number(const KernelCall *call, int row, Decimal *number)
{
	JsonItem root = json_root(call->left[row]);

	return json_is(root, JB_FSCALAR) && json_decimal(json_child(root, 0), number);
}

SLOT_KERNEL(to_numeric)
{
	Decimal number;

	return read_number(call, row, &number) && decimal_result(call, row, slot, number);
}

ROW_KERNEL(to_integer)
{
	Decimal number;

	return read_number(call, row, &number) && decimal_as_integer(call, row, number);
}

ROW_KERNEL(to_float8)
{
	Decimal number;

	return read_number(call, row, &number) && decimal_as_float8(call, row, number);
}

ROW_KERNEL(to_boolean)
{
	JsonItem root = json_root(call->left[row]);
	uint32 type = json_is(root, JB_FSCALAR) ? json_child(root, 0).type : JENTRY_ISCONTAINER;

	call->out[row] = type == JENTRY_ISBOOL_TRUE;
	return type == JENTRY_ISBOOL_TRUE || type == JENTRY_ISBOOL_FALSE;
}

const Kernel jsonb_kernels[] = {
	{F_JSONB_OBJECT_FIELD, take_field, KERNEL_SPARSE, AS_JSONB},
	{F_JSONB_OBJECT_FIELD_TEXT, take_field, KERNEL_SPARSE, AS_TEXT},
	{F_JSONB_ARRAY_ELEMENT, take_element, KERNEL_SPARSE, AS_JSONB},
	{F_JSONB_ARRAY_ELEMENT_TEXT, take_element, KERNEL_SPARSE, AS_TEXT},
	{F_JSONB_EXTRACT_PATH, follow_path, KERNEL_SPARSE, AS_JSONB, prepare_path, CONSTANT_PATH},
	{F_JSONB_EXTRACT_PATH_TEXT, follow_path, KERNEL_SPARSE, AS_TEXT, prepare_path, CONSTANT_PATH},
	{F_NUMERIC_JSONB, to_numeric, KERNEL_SPARSE},
	{F_INT2_JSONB, to_integer, KERNEL_SPARSE},
	{F_INT4_JSONB, to_integer, KERNEL_SPARSE},
	{F_INT8_JSONB, to_integer, KERNEL_SPARSE},
	{F_FLOAT8_JSONB, to_float8, KERNEL_SPARSE},
	{F_BOOL_JSONB, to_boolean, KERNEL_SPARSE},
	{0}};
