/* Differences between the PostgreSQL versions that gpuagg builds for. */
#ifndef GA_COMPAT_H
#define GA_COMPAT_H

#include "postgres.h"

/* Residency rests on how each version sets visibility map bits, so a new one must be reviewed first. */
#if PG_VERSION_NUM < 150000 || PG_VERSION_NUM >= 190000
#error "gpuagg supports PostgreSQL 15 to 18"
#endif

#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "commands/explain.h"
#include "utils/acl.h"

#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#if PG_VERSION_NUM >= 160000
#include "varatt.h"

#define GA_IS_ALPHANUMERIC(character) t_isalnum(character)
#define GA_FUNCTION_ACCESS(function, user) object_aclcheck(ProcedureRelationId, function, user, ACL_EXECUTE)
#define GA_OWNS_RELATION(relation, user) object_ownercheck(RelationRelationId, relation, user)
#define GA_LOCATOR_OF(relation) ((relation)->rd_locator)
#define GA_TABLESPACE_OF(relation) ((relation)->rd_locator.spcOid)
#define GA_FILE_OF(relation) ((relation)->rd_locator.relNumber)
#define GA_BLOCK_IS_OF(block, relation) RelFileLocatorEquals((block)->rlocator, (relation)->rd_locator)
#define GA_NEW_FILE_SUBID(relation) ((relation)->rd_firstRelfilelocatorSubid)
#define GA_GROUP_CLAUSE(root) ((root)->processed_groupClause)
#define GA_DISTINCT_CLAUSE(root) ((root)->processed_distinctClause)
#define GA_TUPLES_RETURNED(relation) ((relation)->pgstat_info->counts.tuples_returned)
#define GA_SCANS_COUNTED(relation) ((relation)->pgstat_info->counts.numscans)
#else
#define GA_IS_ALPHANUMERIC(character) (t_isalpha(character) || t_isdigit(character))
#define GA_FUNCTION_ACCESS(function, user) pg_proc_aclcheck(function, user, ACL_EXECUTE)
#define GA_OWNS_RELATION(relation, user) pg_class_ownercheck(relation, user)
#define GA_LOCATOR_OF(relation) ((relation)->rd_node)
#define GA_TABLESPACE_OF(relation) ((relation)->rd_node.spcNode)
#define GA_FILE_OF(relation) ((relation)->rd_node.relNode)
#define GA_BLOCK_IS_OF(block, relation) RelFileNodeEquals((block)->rnode, (relation)->rd_node)
#define GA_NEW_FILE_SUBID(relation) ((relation)->rd_firstRelfilenodeSubid)
#define GA_GROUP_CLAUSE(root) ((root)->parse->groupClause)
#define GA_DISTINCT_CLAUSE(root) ((root)->parse->distinctClause)
#define GA_TUPLES_RETURNED(relation) ((relation)->pgstat_info->t_counts.t_tuples_returned)
#define GA_SCANS_COUNTED(relation) ((relation)->pgstat_info->t_counts.t_numscans)
#endif

#if PG_VERSION_NUM >= 180000
#define GA_LOWER_CASE(text, bytes) str_tolower(text, bytes, DEFAULT_COLLATION_OID)
#define GA_VACUUM_DELAY() vacuum_delay_point(false)
#define GA_RUN_ONCE(argument)
#define GA_KEY_DIRECTION pk_cmptype
#define GA_DISABLE_PATH(path) ((path)->disabled_nodes = 2)
#define GA_COUNT_INDEX_SEARCH(scan) ((scan)->instrument ? (void)(scan)->instrument->nsearches++ : (void)0)
#define GA_BEFORE_GROUPING(root, expr)                                                                       \
    ((root)->group_rtindex > 0                                                                               \
         ? (Expr *)remove_nulling_relids((Node *)(expr), bms_make_singleton((root)->group_rtindex), NULL)    \
         : (expr))
#define GA_SORTS_BY_BYTES(collation) (pg_newlocale_from_collation(collation)->collate_is_c)
#else
#define GA_LOWER_CASE(text, bytes) lowerstr_with_len(text, (int)(bytes))
#define GA_VACUUM_DELAY() vacuum_delay_point()
#define GA_RUN_ONCE(argument) , argument
#define GA_KEY_DIRECTION pk_strategy
#define GA_DISABLE_PATH(path) ((void)0)
#define GA_COUNT_INDEX_SEARCH(scan) ((void)0)
#define GA_BEFORE_GROUPING(root, expr) (expr)
#define GA_SORTS_BY_BYTES(collation) lc_collate_is_c(collation)
#endif

#define GA_BUCKET_MULTIPLIES_FIRST (PG_VERSION_NUM < 160000)
#define GA_HAS_READ_STREAMS (PG_VERSION_NUM >= 170000)
#define GA_HAS_OLD_SNAPSHOT_THRESHOLD (PG_VERSION_NUM < 170000)

#if GA_HAS_OLD_SNAPSHOT_THRESHOLD
#define GA_SNAPSHOTS_EXPIRE (old_snapshot_threshold >= 0)
#else
#define GA_SNAPSHOTS_EXPIRE false
#endif

#endif
