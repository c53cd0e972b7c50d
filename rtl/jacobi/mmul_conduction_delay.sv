`default_nettype none

// A delay line that rests between jobs.
module mmul_conduction_delay #(
    parameter int CYCLES = 1,
    parameter int WIDTH  = 32
) (
    input wire clk,
    input wire running,

    input  wire  [WIDTH-1:0] now,
    output logic [WIDTH-1:0] later
);
  logic enable;
  mmul_jacobi_enable copy (.early(running), .*);
  mmul_delay #(.WIDTH(WIDTH), .CYCLES(CYCLES)) delay (.*);
endmodule

`default_nettype wire
