// What a test may set in the library.
#include "dataflow.h"

extern "C" __attribute__((visibility("default"))) void dataflow_set(int seed, int pipelines_flush, int deepest_fifo,
                                                                    int added_distance) {
  dataflow::scheduler.random.seed(seed);
  dataflow::scheduler.pipelines_flush = pipelines_flush;
  dataflow::scheduler.deepest_fifo = deepest_fifo;
  dataflow::scheduler.added_distance = added_distance;
}
