/*
 * What differs between PostgreSQL's major versions, in the newest signature.
 *
 * The header that declares a function is included before a macro hides it.
 */
#ifndef STREAMING_COMPAT_H
#define STREAMING_COMPAT_H

#include "access/attmap.h"
#include "access/genam.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "fmgr.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "storage/lock.h"
#include "utils/acl.h"
#include "utils/regproc.h"
#include "utils/relcache.h"
#include "utils/wait_event.h"

/* Before 16, PG_FUNCTION_INFO_V1 does not export the function itself. */
#define SQL_FUNCTION(name)                           \
	extern PGDLLEXPORT Datum name(PG_FUNCTION_ARGS); \
	PG_FUNCTION_INFO_V1(name)

#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define var_nulling_joins(var) ((var)->varnullingrels)
#define var_set_nulling_joins(var, joins) ((var)->varnullingrels = (joins))
#define query_copy_permissions(to, from) ((to)->rteperminfos = copyObject((from)->rteperminfos))
#define query_check_permissions(query) ExecCheckPermissions((query)->rtable, (query)->rteperminfos, true)
#define function_aclcheck(function, role, mode) object_aclcheck(ProcedureRelationId, function, role, mode)
#define schema_aclcheck(schema, role, mode) object_aclcheck(NamespaceRelationId, schema, role, mode)
#define type_aclcheck(type, role, mode) object_aclcheck(TypeRelationId, type, role, mode)
#define relation_ownercheck(relid, role) object_ownercheck(RelationRelationId, relid, role)

/* The aggregate inside JSON_ARRAYAGG or JSON_OBJECTAGG; NULL for any other node. */
#define json_constructor_aggregate(node) (IsA(node, JsonConstructorExpr) ? (Node *) ((JsonConstructorExpr *) (node))->func : NULL)
#else
#define var_nulling_joins(var) ((Bitmapset *) NULL)
#define var_set_nulling_joins(var, joins) ((void) (joins))
#define query_copy_permissions(to, from) ((void) 0)
#define query_check_permissions(query) ExecCheckRTPerms((query)->rtable, true)
#define function_aclcheck(function, role, mode) pg_proc_aclcheck(function, role, mode)
#define schema_aclcheck(schema, role, mode) pg_namespace_aclcheck(schema, role, mode)
#define type_aclcheck(type, role, mode) pg_type_aclcheck(type, role, mode)
#define relation_ownercheck(relid, role) pg_class_ownercheck(relid, role)
#define json_constructor_aggregate(node) ((Node *) NULL)
#define pgstat_get_local_beentry_by_index(index) pgstat_fetch_stat_local_beentry(index)

#define build_attrmap_by_name(in, out, missing_ok) build_attrmap_by_name(in, out)
#define flatten_join_alias_vars(root, query, node) flatten_join_alias_vars(query, node)
#define stringToQualifiedNameList(string, escontext) stringToQualifiedNameList(string)
#endif

#if PG_VERSION_NUM >= 170000
#define IsBackgroundWorker AmBackgroundWorkerProcess()
#else
#define INTERVAL_NOT_FINITE(interval) false
#define LockHeldByMe(tag, mode, or_stronger) LockHeldByMe(tag, mode)
#define WaitEventExtensionNew(name) PG_WAIT_EXTENSION
#endif

/* Connects to a publisher as the subscription's own workers do. */
#if PG_VERSION_NUM >= 170000
#define subscription_connect(subscription, name, error) \
	walrcv_connect((subscription)->conninfo, true, true, (subscription)->passwordrequired && !(subscription)->ownersuperuser, name, error)
#elif PG_VERSION_NUM >= 160000
#define subscription_connect(subscription, name, error) \
	walrcv_connect((subscription)->conninfo, true, (subscription)->passwordrequired && !superuser_arg((subscription)->owner), name, error)
#else
#define subscription_connect(subscription, name, error) walrcv_connect((subscription)->conninfo, true, name, error)
#endif

#if PG_VERSION_NUM >= 180000
#define query_has_group_entry(query) ((query)->hasGroupRTE)
#define query_forget_group_entry(query) ((query)->hasGroupRTE = false)
#define rte_is_group(rte) ((rte)->rtekind == RTE_GROUP)
#define rte_group_exprs(rte) ((rte)->groupexprs)
#define rte_set_group_exprs(rte, exprs) ((rte)->groupexprs = (exprs))
#else
#define query_has_group_entry(query) false
#define query_forget_group_entry(query) ((void) 0)
#define rte_is_group(rte) false
#define rte_group_exprs(rte) NIL
#define rte_set_group_exprs(rte, exprs) ((void) (exprs))

#define ATTRIBUTE_GENERATED_VIRTUAL 'v'
#define pg_noreturn _Noreturn
#define expand_generated_columns_in_expr(node, relation, index) (node)
#define flatten_group_exprs(root, query, node) (node)
#define ExecutorRun(run, direction, count) ExecutorRun(run, direction, count, true)
#define index_beginscan(table, index, snapshot, instrument, nkeys, norderbys) index_beginscan(table, index, snapshot, nkeys, norderbys)
#define RelationGetPrimaryKeyIndex(relation, deferrable_ok) RelationGetPrimaryKeyIndex(relation)
#define ReplaceVarsFromTargetList(node, index, levels, rte, targets, result_relation, nomatch, nomatch_index, has_sublinks) \
	ReplaceVarsFromTargetList(node, index, levels, rte, targets, nomatch, nomatch_index, has_sublinks)
#endif

#endif
