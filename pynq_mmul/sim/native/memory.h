// The DDR as the fabric sees it: the buffers that Python has mapped, and nothing between them.
#pragma once

#include <cstdint>
#include <iterator>
#include <map>

#include "board_config.h"

class Memory {
 public:
  void map(uint64_t address, uint8_t *bytes, uint64_t size) { regions_[address] = {bytes, size}; }
  void unmap(uint64_t address) { regions_.erase(address); }

  // Null unless one buffer holds the whole range.
  uint8_t *find(uint64_t address, uint64_t size) const {
    const auto after = regions_.upper_bound(address);
    if (after == regions_.begin()) return nullptr;
    const auto &[start, region] = *std::prev(after);
    const uint64_t offset = address - start;
    return offset + size <= region.size ? region.bytes + offset : nullptr;
  }

  int bytes_per_cycle = DDR_BYTES_PER_CYCLE;  // of all ports together

 private:
  struct Region {
    uint8_t *bytes;
    uint64_t size;
  };
  std::map<uint64_t, Region> regions_;
};

// AXI's response to an access that `Memory::find` has given these bytes for. Zero is success.
constexpr int SLAVE_RESPONSE = 2, DECODE_RESPONSE = 3;

inline int read_response(const uint8_t *bytes, uint32_t faults) {
  if (!bytes || faults & FAULT_SEND_DECODE_ERROR) return DECODE_RESPONSE;
  return faults & FAULT_SEND_SLAVE_ERROR ? SLAVE_RESPONSE : 0;
}

inline int write_response(const uint8_t *bytes, uint32_t faults) {
  if (!bytes || faults & FAULT_RECEIVE_DECODE_ERROR) return DECODE_RESPONSE;
  return faults & FAULT_RECEIVE_SLAVE_ERROR ? SLAVE_RESPONSE : 0;
}

inline int fetch_response(const uint8_t *bytes, uint32_t faults) {
  if (!bytes) return DECODE_RESPONSE;
  return faults & FAULT_FETCH_ERROR ? SLAVE_RESPONSE : 0;
}
