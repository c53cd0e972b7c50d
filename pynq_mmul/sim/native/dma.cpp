#include "dma.h"

#include <algorithm>
#include <cstring>

#include "board_config.h"

namespace {

constexpr uint32_t RECEIVE = 0x30;  // where the second channel's registers begin
constexpr uint32_t DMACR = 0x00, DMASR = 0x04, ADDRESS_LOW = 0x18, ADDRESS_HIGH = 0x1c, LENGTH = 0x28;
constexpr uint32_t RUN = 1, RESET = 4, INTERRUPT_ENABLES = 0x7000;
constexpr uint32_t HALTED = 1, IDLE = 2, INTERNAL_ERROR = 0x10, SLAVE_ERROR = 0x20, DECODE_ERROR = 0x40;
constexpr uint32_t ERRORS = INTERNAL_ERROR | SLAVE_ERROR | DECODE_ERROR;
constexpr uint32_t COMPLETION_INTERRUPT = 0x1000, ERROR_INTERRUPT = 0x4000;
constexpr uint32_t LENGTH_MASK = (1u << DMA_LENGTH_BITS) - 1;
constexpr uint64_t LOW_WORD = 0xffffffff;
constexpr uint32_t RESET_CYCLES = 16;
constexpr size_t EARLY_BEATS = 4;

uint32_t error_bit(int response) { return response == DECODE_RESPONSE ? DECODE_ERROR : SLAVE_ERROR; }

}  // namespace

void Dma::Channel::write_control(uint32_t value) {
  const bool runs = value & RUN && !(status & ERRORS);
  control = Channel().control | (value & INTERRUPT_ENABLES) | (runs ? RUN : 0);
  if (runs) status &= ~HALTED;
  else if (!busy) status = (status | HALTED) & ~IDLE;
}

void Dma::Channel::start(uint32_t bytes) {
  length = bytes;
  if (length == 0) return;
  status &= ~IDLE;
  busy = true;
  moved = 0;
  delay = MEMORY_LATENCY;
  // The real core does something unpredictable; an error is the one outcome that no test can miss.
  if (address % sizeof(Beat::data)) fail(INTERNAL_ERROR);
}

void Dma::Channel::complete() {
  busy = ending = false;
  status |= COMPLETION_INTERRUPT | (control & RUN ? IDLE : HALTED);
}

void Dma::Channel::fail(uint32_t error_bit) {
  busy = false;
  control &= ~RUN;
  status |= error_bit | ERROR_INTERRUPT | HALTED;
}

uint32_t Dma::read(uint32_t offset) const {
  const Channel &channel = offset < RECEIVE ? send_ : receive_;
  switch (offset < RECEIVE ? offset : offset - RECEIVE) {
    case DMACR: return channel.control | (reset_cycles_ ? RESET : 0);
    case DMASR: return channel.status;
    case ADDRESS_LOW: return uint32_t(channel.address);
    case ADDRESS_HIGH: return uint32_t(channel.address >> 32);
    case LENGTH: return channel.length;
    default: return 0;
  }
}

bool Dma::is_idle_status(uint32_t offset) const {
  return (offset == DMASR && !send_.busy) || (offset == RECEIVE + DMASR && !receive_.busy);
}

void Dma::reset() {
  if (reset_cycles_) return;
  send_ = receive_ = Channel();
  offered_ = NarrowStream();
  early_beats_.clear();
  reset_cycles_ = RESET_CYCLES;
}

void Dma::write(uint32_t offset, uint32_t value) {
  if (reset_cycles_) return;
  Channel &channel = offset < RECEIVE ? send_ : receive_;
  switch (offset < RECEIVE ? offset : offset - RECEIVE) {
    case DMACR:
      if (value & RESET) reset();
      else channel.write_control(value);
      break;
    case DMASR:
      channel.status &= ~(value & (COMPLETION_INTERRUPT | ERROR_INTERRUPT));
      break;
    case ADDRESS_LOW:
      if (!channel.busy) channel.address = (channel.address & ~LOW_WORD) | value;
      break;
    case ADDRESS_HIGH:
      if (!channel.busy) channel.address = uint64_t(value) << 32 | (channel.address & LOW_WORD);
      break;
    case LENGTH:
      if (!channel.busy && !(channel.status & HALTED)) channel.start(value & LENGTH_MASK);
      break;
  }
}

void Dma::drive(DmaPorts &ports) {
  const bool stalls = cycle_ % MEMORY_STALL_PERIOD == 0;
  if (send_.busy && !send_.delay && !offered_.valid && !stalls) offer_beat();
  ports.send = offered_;
  const bool storing = receive_.busy && !receive_.delay && early_beats_.empty();
  ports.receive.ready = !reset_cycles_ && (storing ? !stalls : early_beats_.size() < EARLY_BEATS);
}

bool Dma::clock(const DmaPorts &ports) {
  const int busy_before = send_.busy + receive_.busy;
  cycle_++;
  if (reset_cycles_ && !(faults_ & FAULT_STUCK_DMA_RESET)) reset_cycles_--;
  for (Channel *channel : {&send_, &receive_}) {
    if (channel->delay) channel->delay--;
  }

  if (ports.send.moves()) {
    offered_.valid = false;
    send_.moved += sizeof(Beat::data);
    if (offered_.beat.last) send_.complete();
  }
  if (receive_.ending && !receive_.delay) receive_.complete();
  if (ports.receive.moves()) early_beats_.push_back(ports.receive.beat);
  while (receive_.busy && !receive_.delay && !early_beats_.empty()) {
    store_beat(early_beats_.front());
    early_beats_.pop_front();
  }

  return send_.busy + receive_.busy < busy_before;
}

void Dma::offer_beat() {
  Beat &beat = offered_.beat;
  std::memset(beat.data, 0xa5, sizeof beat.data);  // what TKEEP leaves out is not zero on a board either
  const uint32_t count = std::min<uint32_t>(sizeof beat.data, send_.length - send_.moved);
  const uint8_t *bytes = memory_.find(send_.address + send_.moved, count);
  if (const int response = read_response(bytes, faults_)) return send_.fail(error_bit(response));
  std::memcpy(beat.data, bytes, count);
  beat.keep = (1u << count) - 1;
  beat.last = send_.moved + count == send_.length;
  offered_.valid = true;
}

void Dma::store_beat(Beat beat) {
  const uint32_t count = __builtin_popcountll(beat.keep), room = receive_.length - receive_.moved;
  const bool contiguous = count && beat.keep == (1u << count) - 1 && (beat.last || count == sizeof beat.data);
  const bool overflows = count > room || (count == room && !beat.last);
  if (!contiguous || overflows) return receive_.fail(INTERNAL_ERROR);
  uint8_t *bytes = memory_.find(receive_.address + receive_.moved, count);
  if (const int response = write_response(bytes, faults_)) return receive_.fail(error_bit(response));
  std::memcpy(bytes, beat.data, count);
  receive_.moved += count;
  if (beat.last) {
    receive_.length = receive_.moved;
    receive_.ending = true;
    receive_.delay = MEMORY_LATENCY;
  }
}
