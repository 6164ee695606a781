/* Every kernel. A device includes this after its lane primitives. */
#ifndef GA_KERNELS_ALL_H
#define GA_KERNELS_ALL_H

#include "core/kernels/evaluate.h"
#include "core/kernels/extremes.h"
#include "core/kernels/gather.h"
#include "core/kernels/group.h"
#include "core/kernels/groups.h"
#include "core/kernels/integers.h"
#include "core/kernels/keys.h"
#include "core/kernels/measure.h"
#include "core/kernels/move.h"
#include "core/kernels/order.h"
#include "core/kernels/output.h"
#include "core/kernels/scatter.h"
#include "core/kernels/search.h"
#include "core/kernels/slabs.h"
#include "core/kernels/slices.h"
#include "core/kernels/share.h"
#include "core/kernels/shortlist.h"
#include "core/kernels/text.h"

#endif
