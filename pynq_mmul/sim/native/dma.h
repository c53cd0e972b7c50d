// AMD's AXI DMA in simple mode, register for register (PG021), with 128-bit streams and no realignment.
// Its timing is an assumption: a first beat after MEMORY_LATENCY cycles, and one stall in MEMORY_STALL_PERIOD.
#pragma once

#include <deque>

#include "ip.h"
#include "memory.h"

class Dma {
 public:
  Dma(const Memory &memory, const uint32_t &faults) : memory_(memory), faults_(faults) {}

  uint32_t read(uint32_t offset) const;
  void write(uint32_t offset, uint32_t value);
  // As the reset bit does. It has no effect during another reset.
  void reset();
  // Whether `offset` is the status register of a channel with no transfer under way.
  bool is_idle_status(uint32_t offset) const;

  // Sets the DMA's side of both streams for this cycle.
  void drive(DmaPorts &ports);
  // Takes the clock edge. Returns true if a transfer ended on it, well or badly.
  bool clock(const DmaPorts &ports);

 private:
  using Beat = NarrowStream::Beat;

  struct Channel {
    uint32_t control = 0x10002, status = 1, length = 0;  // the registers, as a reset leaves them
    uint64_t address = 0;
    bool busy = false;
    bool ending = false;  // it waits for memory to answer the last write
    uint32_t moved = 0;   // bytes
    uint32_t delay = 0;   // cycles until memory answers

    void write_control(uint32_t value);
    void start(uint32_t bytes);
    void complete();
    void fail(uint32_t error_bit);
  };

  void offer_beat();
  void store_beat(Beat beat);

  const Memory &memory_;
  const uint32_t &faults_;
  Channel send_, receive_;
  NarrowStream offered_;
  std::deque<Beat> early_beats_;  // taken before the receive channel was armed
  uint32_t reset_cycles_ = 0;
  uint64_t cycle_ = 0;
};
