// What the simulated board needs from the fabric's blocks.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "board_config.h"

// One AXI-Stream during one cycle.
template <int BYTES>
struct StreamOf {
  struct Beat {
    uint8_t data[BYTES];
    uint64_t keep;
    bool last;
  };

  Beat beat = {};
  bool valid = false;
  bool ready = false;

  bool moves() const { return valid && ready; }
};

using Stream = StreamOf<STREAM_BYTES>;
using NarrowStream = StreamOf<16>;

// Between the IP and one neighbour's pipe.
struct PipeStream {
  uint64_t word = 0;
  bool valid = false;
  bool ready = false;

  bool moves() const { return valid && ready; }
};

// One AXI-Lite access, by the host. It may take several cycles.
struct Access {
  uint32_t address = 0;
  uint32_t data = 0;
  bool write = false;
  bool pending = false;
};

// Between the sequencer and the IP, or the network block in front of the IP.
struct Ports {
  static constexpr int INPUTS = 3;
  std::array<Stream *, INPUTS> inputs() { return {&in, &side, &weight}; }
  std::array<const Stream *, INPUTS> inputs() const { return {&in, &side, &weight}; }

  Stream in, side, weight, out;
  NarrowStream job, status, net_job, net_status;
  PipeStream to_neighbour[2], from_neighbour[2];  // by port
  Access access;
  bool reset = false;
};

// Between the DMA and the sequencer.
struct DmaPorts {
  NarrowStream send, receive;
};

// The IP in either form, or the network block with the IP behind it.
class Ip {
 public:
  virtual ~Ip() = default;
  // Sets the IP's side of `ports` as it stands before the clock edge, then takes the edge.
  virtual void tick(Ports &ports) = 0;
};

// The sequencer's RTL, or its model.
class Sequencer {
 public:
  virtual ~Sequencer() = default;
  // Sets what the sequencer offers the IP in this cycle.
  virtual void drive(Ports &ports, const DmaPorts &dma) = 0;
  // Sets its side of `dma`, and takes the clock edge. `ports.reset` is its halt input.
  virtual void clock(const Ports &ports, DmaPorts &dma, Access &access) = 0;
  // Whether a program is running that has not failed.
  virtual bool busy() const = 0;
};

class Memory;

std::unique_ptr<Ip> make_ip();
std::unique_ptr<Sequencer> make_sequencer(const Memory &memory, const uint32_t &faults);
