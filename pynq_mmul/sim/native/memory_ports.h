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

    for (int p = 0; p < PORTS; p++) {
      Port &port = ports_[p];
      if (port.reads.size() < MEMORY_BURSTS && accept(port.reads, top.m_axi_ARVALID, top.m_axi_ARADDR, top.m_axi_ARLEN, p)) {
        top.m_axi_ARREADY |= 1 << p;
        port.reads.back().is_fetch = top.m_axi_ARPROT >> 3 * p & 4;
      }
      const size_t unanswered = port.writes.size() + port.answers.size();
      if (unanswered < MEMORY_BURSTS && accept(port.writes, top.m_axi_AWVALID, top.m_axi_AWADDR, top.m_axi_AWLEN, p)) {
        top.m_axi_AWREADY |= 1 << p;
      }
    }
    if (faults_ & FAULT_STALLED_MEMORY) return;
    for (int p = 0; p < PORTS; p++) answer(top, p);
    // The directions of all ports take turns at the DDR.
    const int first = next_turn_;
    for (int i = 0; i < 2 * PORTS && allowance_ >= BEAT; i++) {
      const int turn = (first + i) % (2 * PORTS);
      if ((cycle_ + 2 * (turn % PORTS)) % MEMORY_STALL_PERIOD == 0) continue;  // each port stalls on its own
      if (turn < PORTS ? read(top, turn) : write(top, turn - PORTS)) next_turn_ = turn + 1;
    }
  }

 private:
  static constexpr int PORTS = MEMORY_PORTS, BEAT = 16, SHORTEST_BEATS = MEMORY_SHORTEST_RUN / BEAT;

  struct Burst {
    uint64_t address, due;
    int beats, moved = 0, response = 0;
    bool is_fetch = false;
  };
  struct Port {
    std::deque<Burst> reads, writes, answers;
    uint64_t read_free = 0, write_free = 0;  // the first cycle after a short burst's penalty
  };

  // `bytes` bytes of a packed signal, whichever type Verilator has given it.
  template <typename Pins>
  static uint64_t field(const Pins &pins, int bytes, int index) {
    uint64_t value = 0;
    std::memcpy(&value, reinterpret_cast<const uint8_t *>(&pins) + bytes * index, bytes);
    return value;
  }

  template <typename Addresses, typename Lengths>
  bool accept(std::deque<Burst> &queue, int valid, const Addresses &addresses, const Lengths &lengths, int p) {
    if (!(valid >> p & 1)) return false;
    queue.push_back({field(addresses, 5, p), cycle_ + MEMORY_LATENCY, int(field(lengths, 1, p)) + 1});
    under_way_++;
    return true;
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
    top.m_axi_RRESP |= (burst.is_fetch ? fetch_response(bytes, faults_) : read_response(bytes, faults_)) << 2 * p;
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
    Landing landing = {burst.address, uint16_t(field(top.m_axi_WSTRB, 2, p))};
    std::memcpy(landing.data, top.m_axi_WDATA.data() + 4 * p, BEAT);
    landings_[p].push_back(landing);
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
    if (answers.empty() || cycle_ < answers.front().due) return;
    int response = 0;
    for (int beat = 0; beat < answers.front().beats; beat++, landings_[p].pop_front()) {
      const Landing &landing = landings_[p].front();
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

  struct Landing {
    uint64_t address;
    uint16_t strobes;
    uint8_t data[BEAT];
  };

  const Memory &memory_;
  const uint32_t &faults_;
  Port ports_[PORTS];
  std::deque<Landing> landings_[PORTS];
  uint64_t cycle_ = 0;
  int allowance_ = 0, next_turn_ = 0, under_way_ = 0;
};
