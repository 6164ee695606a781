/* What could go wrong if part of a finished plan ran early, or for rows that turn out not to be wanted. */
#ifndef GA_HAZARDS_H
#define GA_HAZARDS_H

#include "extension/compat.h"

#include "nodes/plannodes.h"

typedef enum {
    GA_HARMLESS,
    GA_MAY_FAIL,
    GA_HAS_EFFECTS
} GaHazard;

typedef struct {
    PlannedStmt *statement;
    Bitmapset *lazy_parameters; /* reading one may run a subquery */
    int last_node_id;
} GaSurvey;

GaSurvey ga_survey(PlannedStmt *statement);

/* Where the node's children are kept, as a list of Plan **. */
List *ga_child_places(Plan *plan);

/* Whether the node reads all of its input before it returns a row. */
bool ga_reads_all_first(const Plan *plan);

GaHazard ga_expression_hazard(const GaSurvey *survey, void *expression);

/* Of fetching more rows from a plan that has been asked for one. */
GaHazard ga_plan_hazard(const GaSurvey *survey, Plan *plan);

#endif
