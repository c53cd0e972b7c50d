// The Verilated sequencer, on the simulated memory ports.
#include "Vmmul_sequencer.h"
#include "Vmmul_sequencer___024root.h"
#include "memory_ports.h"
#include "verilated_block.h"

namespace {

constexpr int RESET_CYCLES = 8;

class RtlSequencer : public Sequencer {
 public:
  RtlSequencer(const Memory &memory, const uint32_t &faults) : memory_(memory, faults) {
    Access none;
    block_.top->ap_rst_n = block_.top->halt = false;
    for (int i = 0; i < RESET_CYCLES; i++) {
      block_.settle(none);
      block_.rise(none);
    }
    block_.top->ap_rst_n = true;
  }

  // No output depends on an input of the same cycle.
  void drive(Ports &ports, const DmaPorts &) override {
    Vmmul_sequencer &top = *block_.top;
    GET_PACKET(top, in_stream, ports.in);
    GET_PACKET(top, side_stream, ports.side);
    GET_PACKET(top, weight_stream, ports.weight);
    GET_WORDS(top, job_stream, ports.job);
    GET_WORDS(top, net_job_stream, ports.net_job);
    ports.out.ready = top.out_stream_TREADY;
    ports.status.ready = top.status_stream_TREADY;
    ports.net_status.ready = top.net_status_stream_TREADY;
  }

  void clock(const Ports &ports, DmaPorts &dma, Access &access) override {
    Vmmul_sequencer &top = *block_.top;
    dma.send.ready = top.from_dma_TREADY;
    GET_PACKET(top, to_dma, dma.receive);
    PUT_PACKET(top, from_dma, dma.send);
    top.to_dma_TREADY = dma.receive.ready;

    top.halt = ports.reset;
    top.in_stream_TREADY = ports.in.ready;
    top.side_stream_TREADY = ports.side.ready;
    top.weight_stream_TREADY = ports.weight.ready;
    top.job_stream_TREADY = ports.job.ready;
    top.net_job_stream_TREADY = ports.net_job.ready;
    PUT_PACKET(top, out_stream, ports.out);
    PUT_WORDS(top, status_stream, ports.status);
    PUT_WORDS(top, net_status_stream, ports.net_status);
    memory_.serve(top);
    block_.settle(access);
    block_.rise(access);
  }

  bool busy() const override { return !block_.top->rootp->mmul_sequencer__DOT__idle; }

 private:
  VerilatedBlock<Vmmul_sequencer> block_;
  MemoryPorts memory_;
};

}  // namespace

std::unique_ptr<Sequencer> make_sequencer(const Memory &memory, const uint32_t &faults) {
  return std::make_unique<RtlSequencer>(memory, faults);
}
