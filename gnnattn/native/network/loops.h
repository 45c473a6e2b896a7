// All the kernels of one instruction set. Each group of files uses those before it.
#include "loops_rows.h"

#include "loops_pooling.h"
#include "loops_products.h"

#include "loops_attention.h"
#include "loops_channels.h"

constexpr Kernels kKernels = {kName,
                              multiply,
                              add_outer,
                              multiply_backward_sparse,
                              add,
                              add_rows,
                              fill,
                              scale_rows,
                              scale_each,
                              exp_each,
                              activate,
                              normalise,
                              normalise_backward,
                              pool,
                              finish_smooth_max,
                              pool_backward,
                              find_winners,
                              winners_backward,
                              score,
                              subtract_peaks,
                              weigh,
                              finish_attention,
                              attend_backward,
                              attend_by_channel,
                              channels_backward,
                              spin};
