// A Kria's fabric and DDR. Its clock runs only while the host touches a register.
#pragma once

#include <chrono>
#include <functional>
#include <set>
#include <string>

#include "dma.h"
#include "ip.h"
#include "memory.h"
#include "waveform.h"

class Board {
 public:
  Board() : dma(memory, faults) {}

  // Starts the fabric afresh, as a bitstream does. The DDR keeps its contents.
  void program();
  uint32_t read(uint32_t address);
  void write(uint32_t address, uint32_t value);

  // One clock cycle of this board alone. Returns true if a program or a DMA transfer ended in it.
  bool tick();
  // One cycle of this board's time. Boards that share a clock replace it with one that ticks them all.
  std::function<bool()> advance = [this] { return tick(); };

  Memory memory;
  uint32_t faults = 0;  // FAULT_ bits
  Dma dma;
  std::unique_ptr<Sequencer> sequencer;
  std::unique_ptr<Ip> ip;
  std::unique_ptr<Waveform> waveform;
  uint64_t cycles = 0;
  std::chrono::nanoseconds time_spent{0};  // in register accesses, which run the clock
  bool polling = false;   // the host is waiting for something
  bool accessed = false;  // the host is in a register access
  std::string failure;    // why the last call from Python failed

 private:
  uint32_t read_now(uint32_t address);
  bool ends_wait(uint32_t address, uint32_t value) const;
  void run_for_a_poll();
  uint32_t access(uint32_t address, bool write, uint32_t value);
  void tick_faulty_ip();

  Ports ports_;
  DmaPorts dma_ports_;
  Access sequencer_access_;
  // For each data stream, whether the extra beat of a late TLAST is due.
  bool input_overruns_[Ports::INPUTS] = {}, output_overruns_ = false;
  std::set<uint32_t> read_since_write_;
  uint32_t poll_cycles_ = 0;
};
