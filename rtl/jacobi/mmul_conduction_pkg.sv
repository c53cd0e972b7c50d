// What the parts of conduction share.
//
// Their arithmetic runs in every cycle of a job, and a tag beside it says which cycles hold a cell. Whatever is
// needed a row later waits in a queue. Nothing after the feed stalls. Times in comments count cycles.
package mmul_conduction_pkg;
  localparam int ADD = mmul_pkg::FLOAT_ADD_CYCLES;
  localparam int MULTIPLY = 5;
  localparam int SCALE = MULTIPLY + 1;  // a product that may be flushed
  localparam int READ = 2;  // from a queue
  localparam int SPARE_CELLS = 72;  // that a queue may hold beyond a row
  localparam int IN_FLIGHT = 112;  // the most words that can still come out once the feed has paused

  localparam logic [31:0] ONE = 32'h3f80_0000;
  localparam logic [7:0] MIN_EXPONENT = 8'(127 + mmul_pkg::MIN_VALUE_LOG2);

  typedef struct packed {
    logic valid;
    logic row_end;
    logic last_row;
  } tag_t;
endpackage
