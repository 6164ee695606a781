/* Look-ups from different sessions that share a launch. */
#ifndef GA_SEARCH_SHARING_H
#define GA_SEARCH_SHARING_H

#include "service/search_launch.h"

/* As ga_launch_search, but a small search that finds the device busy with others like it goes with the next.
 */
void ga_share_search(const ga_search_work *work);

#endif
