/*
 * Rows as JSON that jsonb_populate_record() turns into the same rows.
 *
 * This is to_jsonb()'s form wherever that reads back unchanged, and otherwise
 * a string for the type's input function.  A column of json or jsonb has no such
 * way out, since its strings are not parsed: a JSON null comes back as SQL's, and
 * json loses its spelling.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "reject/row_json.h"
#include "runtime/attempt.h"

static JsonbValue value_json(Datum value, Oid type, bool *is_exact);

static JsonbValue
string_json(char *text)
{
	return (JsonbValue){.type = jbvString, .val.string = {(int) strlen(text), text}};
}

static JsonbValue
container_json(Jsonb *container)
{
	JsonbValue json;

	if (!JsonbExtractScalar(&container->root, &json))
		json = (JsonbValue){.type = jbvBinary, .val.binary = {(int) (VARSIZE(container) - VARHDRSZ), &container->root}};
	return json;
}

static char *
value_text(Datum value, Oid type)
{
	Oid function;
	bool is_varlena;

	getTypeOutputInfo(type, &function, &is_varlena);
	return OidOutputFunctionCall(function, value);
}

/* JSON has no NaN or infinity, and jsonb no negative zero. */
static JsonbValue
number_json(char *text)
{
	if (strpbrk(text, "NI") != NULL || strcmp(text, "-0") == 0)
		return string_json(text);

	Datum number = DirectFunctionCall3(numeric_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));

	return (JsonbValue){.type = jbvNumeric, .val.numeric = DatumGetNumeric(number)};
}

static JsonbValue
document_json(Datum value, Oid type, bool *is_exact)
{
	char *spelling = type == JSONOID ? TextDatumGetCString(value) : NULL;
	Jsonb *document = spelling != NULL ? attempt_input(jsonb_in, spelling) : DatumGetJsonbP(value);

	/* Some values only json can hold, such as \u0000. */
	if (spelling != NULL && document == NULL)
	{
		*is_exact = false;
		return string_json(spelling);
	}

	JsonbValue json = container_json(document);

	if (json.type == jbvNull || (spelling != NULL && strcmp(spelling, JsonbToCString(NULL, &document->root, 0)) != 0))
		*is_exact = false;
	return json;
}

static JsonbValue
array_json(Datum value, Oid type)
{
	ArrayType *array = DatumGetArrayTypeP(value);
	Oid element = getBaseType(ARR_ELEMTYPE(array));
	bool is_exact = true;
	JsonbParseState *state = NULL;
	Datum item;
	bool is_null;

	/* JSON has no bounds, and an array within an array would read as a further dimension. */
	if (ARR_NDIM(array) > 1 || (ARR_NDIM(array) == 1 && ARR_LBOUND(array)[0] != 1) || element == JSONOID || element == JSONBOID || type_is_array(element))
		return string_json(value_text(value, type));

	ArrayIterator iterator = array_create_iterator(array, 0, NULL);

	pushJsonbValue(&state, WJB_BEGIN_ARRAY, NULL);
	while (array_iterate(iterator, &item, &is_null))
	{
		JsonbValue json = is_null ? (JsonbValue){.type = jbvNull} : value_json(item, element, &is_exact);

		pushJsonbValue(&state, WJB_ELEM, &json);
	}
	return container_json(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_ARRAY, NULL)));
}

static Jsonb *
object_json(TupleDesc columns, const Datum *values, const bool *nulls, const bool *absent, bool *is_exact)
{
	JsonbParseState *state = NULL;

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < columns->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, i);

		if (column->attisdropped || (absent != NULL && absent[i]))
			continue;

		JsonbValue key = string_json(NameStr(column->attname));
		JsonbValue json = nulls[i] ? (JsonbValue){.type = jbvNull} : value_json(values[i], column->atttypid, is_exact);

		pushJsonbValue(&state, WJB_KEY, &key);
		pushJsonbValue(&state, WJB_VALUE, &json);
	}
	return JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL));
}

static JsonbValue
composite_json(Datum value, Oid type)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc columns = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Datum *values = palloc(columns->natts * sizeof(Datum));
	bool *nulls = palloc(columns->natts * sizeof(bool));
	bool is_exact = true;

	heap_deform_tuple(&tuple, columns, values, nulls);

	Jsonb *object = object_json(columns, values, nulls, NULL, &is_exact);

	return is_exact ? container_json(object) : string_json(value_text(value, type));
}

static JsonbValue
value_json(Datum value, Oid type, bool *is_exact)
{
	check_stack_depth();
	switch (type)
	{
		case BOOLOID:
			return (JsonbValue){.type = jbvBool, .val.boolean = DatumGetBool(value)};
		case TEXTOID:
			return string_json(TextDatumGetCString(value));
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case FLOAT4OID:
		case FLOAT8OID:
		case NUMERICOID:
			return number_json(value_text(value, type));
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return string_json(JsonEncodeDateTime(NULL, value, type, NULL));
		case JSONOID:
		case JSONBOID:
			return document_json(value, type, is_exact);
		default:
			break;
	}
	if (getBaseType(type) != type)
		return value_json(value, getBaseType(type), is_exact);
	if (type_is_array(type))
		return array_json(value, type);
	return type_is_rowtype(type) ? composite_json(value, type) : string_json(value_text(value, type));
}

static char *
row_literal(TupleDesc columns, const Datum *values, const bool *nulls)
{
	const char *separator = "";
	StringInfoData literal;

	initStringInfo(&literal);
	appendStringInfoChar(&literal, '(');
	for (int i = 0; i < columns->natts; i++)
	{
		if (TupleDescAttr(columns, i)->attisdropped)
			continue;
		appendStringInfoString(&literal, separator);
		separator = ",";
		if (nulls[i])
			continue;
		appendStringInfoChar(&literal, '"');
		for (const char *next = value_text(values[i], TupleDescAttr(columns, i)->atttypid); *next != '\0'; next++)
		{
			if (*next == '"' || *next == '\\')
				appendStringInfoChar(&literal, *next);
			appendStringInfoChar(&literal, *next);
		}
		appendStringInfoChar(&literal, '"');
	}
	appendStringInfoChar(&literal, ')');
	return literal.data;
}

static RowJson
convert_row(TupleDesc columns, const Datum *values, const bool *nulls, const bool *absent)
{
	bool is_exact = true;
	Jsonb *data = object_json(columns, values, nulls, absent, &is_exact);

	return (RowJson){data, is_exact ? NULL : row_literal(columns, values, nulls)};
}

RowJson
row_json(TupleDesc columns, const Datum *values, const bool *nulls, const bool *absent)
{
	int date_style = DateStyle;
	int interval_style = IntervalStyle;
	int float_digits = extra_float_digits;
	RowJson json;

	/* The styles that any session reads alike.  Setting them by name would cost more than the row. */
	DateStyle = USE_ISO_DATES;
	IntervalStyle = INTSTYLE_POSTGRES;
	extra_float_digits = 1;
	PG_TRY();
	{
		json = convert_row(columns, values, nulls, absent);
	}
	PG_FINALLY();
	{
		DateStyle = date_style;
		IntervalStyle = interval_style;
		extra_float_digits = float_digits;
	}
	PG_END_TRY();
	return json;
}
