// The processor's AXI ports in front of the DDR, with the timing that docs/architecture.md assumes.
#pragma once

#include <algorithm>
#include <cstring>
#include <deque>

#include "board_config.h"
#include "memory.h"

// Stands behind the m_axi pins of a Verilated block, each of which holds MEMORY_PORTS masters side by side.
class MemoryPorts {
 public:
  MemoryPorts(const Memory &memory, const uint32_t &faults) : memory_(memory), faults_(faults) {}

  // Sets the inputs for this cycle from the outputs, which must not depend on them, and moves the data.
  template <typename Top>
  void serve(Top &top) {
    top.m_axi_ARREADY = top.m_axi_AWREADY = top.m_axi_RVALID = top.m_axi_RLAST = top.m_axi_RRESP = 0;
    top.m_axi_WREADY = top.m_axi_BVALID = top.m_axi_BRESP = 0;
    cycle_++;
    allowance_ = std::min(allowance_, BEAT - 1) + memory_.bytes_per_cycle;
    if (!under_way_ && !top.m_axi_ARVALID && !top.m_axi_AWVALID) return;

    for (int p = 0; p < PORTS; p++) take_addresses(top, p);
    if (faults_ & FAULT_STALLED_MEMORY) return;
    for (int p = 0; p < PORTS; p++) answer(top, p);
    move_beats(top);
  }

 private:
  static constexpr int PORTS = MEMORY_PORTS, BEAT = 16, SHORTEST_BEATS = MEMORY_SHORTEST_RUN / BEAT;
  static constexpr int ADDRESS_BYTES = 5, STROBE_BYTES = 2, PROT_BITS = 3, PROT_INSTRUCTION = 4;

  struct Burst {
    uint64_t address;
    uint64_t due;  // the cycle of its first beat if it is a read, and of its answer if it is a write
    int beats, moved = 0;
    bool is_fetch = false;
  };
  // A beat that has been written, and is not yet in the DDR.
  struct Landing {
    uint64_t address;
    uint16_t strobes;
    uint8_t data[BEAT];
  };
  struct Port {
    std::deque<Burst> reads, writes, answers;  // a write that has all its beats waits for its answer
    std::deque<Landing> landings;
    uint64_t read_free = 0, write_free = 0;  // the first cycle after a short burst's penalty
  };

  // Port p's `bytes` bytes of a packed signal, whichever type Verilator has given it.
  template <typename Pins>
  static uint64_t field(const Pins &pins, int bytes, int p) {
    uint64_t value = 0;
    std::memcpy(&value, reinterpret_cast<const uint8_t *>(&pins) + bytes * p, bytes);
    return value;
  }

  template <typename Addresses, typename Lengths>
  Burst new_burst(const Addresses &addresses, const Lengths &lengths, int p) {
    under_way_++;
    return {field(addresses, ADDRESS_BYTES, p), cycle_ + MEMORY_LATENCY, int(field(lengths, 1, p)) + 1};
  }

  template <typename Top>
  void take_addresses(Top &top, int p) {
    Port &port = ports_[p];
    if (top.m_axi_ARVALID >> p & 1 && port.reads.size() < MEMORY_BURSTS) {
      port.reads.push_back(new_burst(top.m_axi_ARADDR, top.m_axi_ARLEN, p));
      port.reads.back().is_fetch = (top.m_axi_ARPROT >> (PROT_BITS * p)) & PROT_INSTRUCTION;
      top.m_axi_ARREADY |= 1 << p;
    }
    if (top.m_axi_AWVALID >> p & 1 && port.writes.size() + port.answers.size() < MEMORY_BURSTS) {
      port.writes.push_back(new_burst(top.m_axi_AWADDR, top.m_axi_AWLEN, p));
      top.m_axi_AWREADY |= 1 << p;
    }
  }

  // Both directions of all ports take turns at the DDR, for as long as this cycle's allowance lasts.
  template <typename Top>
  void move_beats(Top &top) {
    const int first = next_turn_;
    for (int i = 0; i < 2 * PORTS && allowance_ >= BEAT; i++) {
      const int turn = (first + i) % (2 * PORTS), p = turn % PORTS;
      const bool stalls = (cycle_ + 2 * p) % MEMORY_STALL_PERIOD == 0;  // each port in a cycle of its own
      if (stalls) continue;
      const bool has_moved = turn < PORTS ? read(top, p) : write(top, p);
      if (has_moved) next_turn_ = turn + 1;
    }
  }

  // Counts a beat, and returns whether it ends its burst.
  bool move(Burst &burst, uint64_t &free) {
    allowance_ -= BEAT;
    burst.address += BEAT;
    if (++burst.moved < burst.beats) return false;
    const int missing = std::max(0, SHORTEST_BEATS - burst.beats);
    allowance_ -= BEAT * missing;
    free = cycle_ + 1 + missing;
    return true;
  }

  template <typename Top>
  bool read(Top &top, int p) {
    Port &port = ports_[p];
    if (port.reads.empty() || cycle_ < std::max(port.reads.front().due, port.read_free)) return false;
    Burst &burst = port.reads.front();
    const uint8_t *bytes = memory_.find(burst.address, BEAT);
    if (bytes) std::memcpy(top.m_axi_RDATA.data() + 4 * p, bytes, BEAT);
    top.m_axi_RVALID |= 1 << p;
    const int response = burst.is_fetch ? fetch_response(bytes, faults_) : read_response(bytes, faults_);
    top.m_axi_RRESP |= response << 2 * p;
    if (move(burst, port.read_free)) {
      top.m_axi_RLAST |= 1 << p;
      port.reads.pop_front();
      under_way_--;
    }
    return true;
  }

  // Data reaches the DDR only with its answer, so that a read that does not wait for that shows.
  template <typename Top>
  bool write(Top &top, int p) {
    Port &port = ports_[p];
    if (port.writes.empty() || cycle_ < port.write_free || !(top.m_axi_WVALID >> p & 1)) return false;
    Burst &burst = port.writes.front();
    Landing landing = {burst.address, uint16_t(field(top.m_axi_WSTRB, STROBE_BYTES, p))};
    std::memcpy(landing.data, top.m_axi_WDATA.data() + 4 * p, BEAT);
    port.landings.push_back(landing);
    top.m_axi_WREADY |= 1 << p;
    if (move(burst, port.write_free)) {
      burst.due = cycle_ + MEMORY_LATENCY;
      port.answers.push_back(burst);
      port.writes.pop_front();
    }
    return true;
  }

  template <typename Top>
  void answer(Top &top, int p) {
    std::deque<Burst> &answers = ports_[p].answers;
    std::deque<Landing> &landings = ports_[p].landings;
    if (answers.empty() || cycle_ < answers.front().due) return;
    int response = 0;
    for (int beat = 0; beat < answers.front().beats; beat++) {
      const Landing landing = landings.front();
      landings.pop_front();
      uint8_t *bytes = memory_.find(landing.address, BEAT);
      response |= write_response(bytes, faults_);
      for (int i = 0; i < BEAT && !response; i++) {
        if (landing.strobes >> i & 1) bytes[i] = landing.data[i];
      }
    }
    top.m_axi_BVALID |= 1 << p;
    top.m_axi_BRESP |= response << 2 * p;
    answers.pop_front();
    under_way_--;
  }

  const Memory &memory_;
  const uint32_t &faults_;
  Port ports_[PORTS];
  uint64_t cycle_ = 0;
  int allowance_ = 0;  // the bytes that the DDR may still move in this cycle
  int next_turn_ = 0;
  int under_way_ = 0;  // bursts, on all ports
};
