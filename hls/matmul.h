// The matmul engine. Weights stay in URAM while an image streams in and the result streams out.
#pragma once

#include "packet.h"

namespace mmul {

// Every job is a layer here: a plain product is an image that is one pixel wide.
struct MatmulPlan {
  LayerJob job = {};
  ap_uint<13> strips = 0;  // of 16 columns
  ap_uint<15> pixel_words = 0;  // of the output, each with 16 columns, or 4 if `is_wide`
  ap_uint<13> row_words = 0;  // of the image
  ap_uint<13> load_row_words = 0;
  ap_uint<40> windows = 0;  // of all the images
  ap_uint<40> pixels = 0;  // that go out: one for each window, unless the job pools
  ap_uint<24> image_pixels = 0;  // of those, from one image
  ap_uint<16> piece_step = 0;  // from one piece of a run to the next
  ap_uint<20> k_rows = 0, n_rows = 0;  // the job's steps through the store, in rows of tiles
  ap_uint<6> column_words = 0;  // of biases and scales
  uint32_t image_words = 0, load_words = 0;
  bool is_wide = false;  // int32 comes in or goes out
};

Packets plan_matmul(uint32_t opcode, const Args &args, MatmulPlan &plan);

void run_matmul(MatmulPlan plan, Words &in, Words &side, Words &weight, Words &out, Results &results);

}  // namespace mmul
