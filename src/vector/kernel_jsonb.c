/*
 * Kernels that take a field from a jsonb object.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"

#include "vector/kernel.h"

/* Room to align a document that has a short header. */
typedef union SmallDocument
{
	char bytes[VARATT_SHORT_MAX];
	uint32 alignment;
} SmallDocument;

/* The field may point into "room". */
static bool
find_field(Datum document, Datum key, SmallDocument *room, JsonbValue *field)
{
	Pointer bytes = DatumGetPointer(document);
	Pointer name = DatumGetPointer(key);
	JsonbContainer *root;

	if (VARATT_IS_SHORT(bytes))
		root = memcpy(room->bytes, VARDATA_SHORT(bytes), VARSIZE_SHORT(bytes) - VARHDRSZ_SHORT);
	else
		root = &((Jsonb *) bytes)->root;
	return JsonContainerIsObject(root) &&
		   getKeyJsonValueFromContainer(root, VARDATA_ANY(name), VARSIZE_ANY_EXHDR(name), field) != NULL;
}

static bool
field_as_jsonb(const KernelCall *call)
{
	for (int i = 0; i < call->selection.count; i++)
	{
		uint16 row = call->selection.rows[i];
		SmallDocument room;
		JsonbValue field;

		if (find_field(call->left[row], call->right[row], &room, &field))
			call->out[row] = PointerGetDatum(JsonbValueToJsonb(&field));
		else
			call->out_nulls[row] = true;
	}
	return false;
}

/* NULL for an object or an array. */
static text *
scalar_as_text(const JsonbValue *field)
{
	switch (field->type)
	{
		case jbvString:
			return cstring_to_text_with_len(field->val.string.val, field->val.string.len);
		case jbvBool:
			return cstring_to_text(field->val.boolean ? "true" : "false");
		case jbvNumeric:
			return cstring_to_text(DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(field->val.numeric))));
		default:
			return NULL;
	}
}

static bool
field_as_text(const KernelCall *call)
{
	bool any = false;

	for (int i = 0; i < call->selection.count; i++)
	{
		uint16 row = call->selection.rows[i];
		SmallDocument room;
		JsonbValue field;

		call->doubtful[row] = false;
		if (!find_field(call->left[row], call->right[row], &room, &field) || field.type == jbvNull)
			call->out_nulls[row] = true;
		else
		{
			call->out[row] = PointerGetDatum(scalar_as_text(&field));
			call->doubtful[row] = call->out[row] == (Datum) 0;
			any |= call->doubtful[row];
		}
	}
	return any;
}

const Kernel jsonb_kernels[] = {
	{F_JSONB_OBJECT_FIELD, field_as_jsonb, KERNEL_SPARSE},
	{F_JSONB_OBJECT_FIELD_TEXT, field_as_text, KERNEL_SPARSE},
	{0}};
