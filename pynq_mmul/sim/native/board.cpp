#include "board.h"

#include <algorithm>
#include <stdexcept>

#include "board_config.h"

namespace {

constexpr uint32_t FIRST_POLL_CYCLES = 64, SETTLE_CYCLES = 8;
constexpr int ACCESS_CYCLES = 1000;  // far more than a working slave takes
constexpr int PROGRAM_RESET_CYCLES = 32;

bool within(uint32_t address, uint32_t base) { return address - base < ADDRESS_RANGE; }

struct TlastFaults {
  uint32_t early, late, missing;
};
constexpr TlastFaults IN_FAULTS = {FAULT_EARLY_TLAST_IN, FAULT_LATE_TLAST_IN, FAULT_MISSING_TLAST_IN};
constexpr TlastFaults OUT_FAULTS = {FAULT_EARLY_TLAST_OUT, FAULT_LATE_TLAST_OUT, FAULT_MISSING_TLAST_OUT};

// A late TLAST comes on an extra beat. Returns true if that is due after this one.
bool move_tlast(Stream &stream, uint32_t faults, const TlastFaults &kinds, bool overrunning) {
  const bool ended = stream.beat.last;
  if (faults & (kinds.early | kinds.late | kinds.missing)) stream.beat.last = faults & kinds.early || overrunning;
  stream.valid |= overrunning;
  return ended && !overrunning && faults & kinds.late;
}

// No exception may cross into Python: the call returns -1 instead, and board_failure says why.
template <typename Call>
int64_t guarded(Board *board, Call call) {
  try {
    const auto started = std::chrono::steady_clock::now();
    const int64_t result = call();
    board->time_spent += std::chrono::steady_clock::now() - started;
    return result;
  } catch (const std::exception &error) {
    board->failure = error.what();
    return -1;
  }
}

}  // namespace

void Board::program() {
  ip = make_ip();
  sequencer = make_sequencer(memory, faults);
  ports_ = Ports();
  ports_.reset = true;
  dma.write(0, 4);
  for (int i = 0; i < PROGRAM_RESET_CYCLES; i++) advance();
  ports_.reset = false;
}

bool Board::tick() {
  cycles++;
  if (!ip) return false;
  const bool was_busy = sequencer->busy();
  dma.drive(dma_ports_);
  sequencer->drive(ports_, dma_ports_);
  if (faults) tick_faulty_ip();
  else ip->tick(ports_);
  if (waveform) waveform->record(ports_, sequencer_access_.pending ? sequencer_access_ : ports_.access);
  sequencer->clock(ports_, dma_ports_, sequencer_access_);
  return dma.clock(dma_ports_) || (was_busy && !sequencer->busy());
}

void Board::tick_faulty_ip() {
  Stream *inputs[] = {&ports_.in, &ports_.side, &ports_.weight};
  const bool stalled = faults & FAULT_STALLED_IP, out_ready = ports_.out.ready;
  bool ended[3];
  for (int i = 0; i < 3; i++) {
    ended[i] = move_tlast(*inputs[i], faults, IN_FAULTS, overrunning_[i]);
    inputs[i]->valid &= !stalled;
  }
  ports_.out.ready &= !stalled;
  ip->tick(ports_);
  ports_.out.ready = out_ready;
  ports_.out.valid &= !stalled;
  for (int i = 0; i < 3; i++) {
    inputs[i]->ready &= !stalled;
    if (inputs[i]->moves()) overrunning_[i] = ended[i];
  }
  const bool out_ended = move_tlast(ports_.out, faults, OUT_FAULTS, overrunning_[3]);
  if (ports_.out.moves()) overrunning_[3] = out_ended;
  if (ports_.reset) std::fill_n(overrunning_, 4, false);
}

// A host that reads a register again with no write between is waiting, so time passes: more with each
// read, up to POLL_CYCLES, but only until a program or a DMA transfer ends.
uint32_t Board::read(uint32_t address) {
  const uint32_t value = read_now(address);
  const bool in_dma = within(address, DMA_ADDRESS);
  // Of the sequencer's registers only the first is waited for, and while it halts, for another bit.
  const bool is_first = address % ADDRESS_RANGE == 0, in_sequencer = within(address, SEQUENCER_ADDRESS);
  const uint32_t awaited = in_sequencer && ports_.reset ? SEQUENCER_QUIET : CONTROL_IDLE;
  const bool is_over = in_dma ? dma.is_idle_status(address - DMA_ADDRESS) : is_first ? value & awaited : in_sequencer;
  if (is_over || read_since_write_.insert(address).second) return value;

  poll_cycles_ = std::min<uint32_t>(POLL_CYCLES, std::max(FIRST_POLL_CYCLES, 4 * poll_cycles_));
  polling = true;
  for (uint32_t left = poll_cycles_; left; left--) {
    if (advance()) left = std::min(left, SETTLE_CYCLES);
  }
  polling = false;
  return read_now(address);
}

uint32_t Board::read_now(uint32_t address) {
  if (within(address, DMA_ADDRESS)) return dma.read(address - DMA_ADDRESS);
  if (within(address, RESET_ADDRESS)) return address == RESET_ADDRESS && ports_.reset;
  return access(address, false, 0);
}

void Board::write(uint32_t address, uint32_t value) {
  poll_cycles_ = 0;
  read_since_write_.clear();
  if (within(address, DMA_ADDRESS)) {
    dma.write(address - DMA_ADDRESS, value);
  } else if (within(address, RESET_ADDRESS)) {
    if (address == RESET_ADDRESS) ports_.reset = value & 1;
  } else {
    access(address, true, value);
  }
  advance();
}

uint32_t Board::access(uint32_t address, bool write, uint32_t value) {
  if (!ip) throw std::runtime_error("a register was touched with no bitstream loaded, which hangs a real board");
  const bool to_sequencer = within(address, SEQUENCER_ADDRESS);
  if (to_sequencer || within(address, IP_ADDRESS) || (HAS_NETWORK && within(address, NETWORK_ADDRESS))) {
    Access &access = to_sequencer ? sequencer_access_ : ports_.access;
    access = {address, value, write, true};
    accessed = true;
    for (int i = 0; i < ACCESS_CYCLES && access.pending; i++) advance();
    accessed = false;
    if (!access.pending) return access.data;
    access.pending = false;
  }
  throw std::runtime_error("nothing answered a register access, which hangs a real board");
}

#pragma GCC visibility push(default)
extern "C" {

Board *board_create() { return new Board(); }
void board_destroy(Board *board) { delete board; }
const char *board_failure(Board *board) { return board->failure.c_str(); }
uint64_t board_nanoseconds(Board *board) { return board->time_spent.count(); }
uint64_t board_cycles(Board *board) { return board->cycles; }
void board_set_faults(Board *board, uint32_t faults) { board->faults = faults; }
void board_set_ddr_rate(Board *board, uint32_t bytes) { board->memory.bytes_per_cycle = bytes; }
void board_map(Board *board, uint64_t address, uint8_t *bytes, uint64_t size) { board->memory.map(address, bytes, size); }
void board_unmap(Board *board, uint64_t address) { board->memory.unmap(address); }

int64_t board_program(Board *board) {
  return guarded(board, [&] { return board->program(), 0; });
}
int64_t board_read(Board *board, uint32_t address) {
  return guarded(board, [&] { return board->read(address); });
}
int64_t board_write(Board *board, uint32_t address, uint32_t value) {
  return guarded(board, [&] { return board->write(address, value), 0; });
}
// A null path ends the recording.
int64_t board_record(Board *board, const char *path) {
  return guarded(board, [&] {
    const int error = board->waveform ? board->waveform->close() : 0;
    board->waveform.reset(path ? new Waveform(path) : nullptr);
    return error;
  });
}
}
#pragma GCC visibility pop
