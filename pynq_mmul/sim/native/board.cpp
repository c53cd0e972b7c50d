#include "board.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "board_config.h"

namespace {

constexpr uint32_t FIRST_POLL_CYCLES = 64, SETTLE_CYCLES = 8;
constexpr int ACCESS_CYCLES = 1000;  // far more than a working slave takes
constexpr int PROGRAM_RESET_CYCLES = 32;
constexpr char NO_ANSWER[] = "nothing answered a register access, which hangs a real board";

bool within(uint32_t address, uint32_t base) { return address - base < ADDRESS_RANGE; }

struct TlastFaults {
  uint32_t early, late, missing;
};
constexpr TlastFaults IN_FAULTS = {FAULT_EARLY_TLAST_IN, FAULT_LATE_TLAST_IN, FAULT_MISSING_TLAST_IN};
constexpr TlastFaults OUT_FAULTS = {FAULT_EARLY_TLAST_OUT, FAULT_LATE_TLAST_OUT, FAULT_MISSING_TLAST_OUT};

// Puts TLAST where the faults want it. A late one comes on an extra beat, which `overruns` says is due now.
// Returns true if one is due after this beat.
bool move_tlast(Stream &stream, uint32_t faults, const TlastFaults &kinds, bool overruns) {
  const bool ends_packet = stream.beat.last;
  const bool is_early = faults & kinds.early, is_late = faults & kinds.late, is_missing = faults & kinds.missing;
  if (is_early || is_late || is_missing) stream.beat.last = is_early || overruns;
  if (overruns) stream.valid = true;
  return is_late && ends_packet && !overruns;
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
  dma.reset();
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
  const bool transfer_ended = dma.clock(dma_ports_);
  return transfer_ended || (was_busy && !sequencer->busy());
}

void Board::tick_faulty_ip() {
  const auto inputs = ports_.inputs();
  const bool is_stalled = faults & FAULT_STALLED_IP;

  // What the IP is shown.
  bool input_will_overrun[Ports::INPUTS];
  for (int i = 0; i < Ports::INPUTS; i++) {
    input_will_overrun[i] = move_tlast(*inputs[i], faults, IN_FAULTS, input_overruns_[i]);
    if (is_stalled) inputs[i]->valid = false;
  }
  const bool sequencer_is_ready = ports_.out.ready;
  if (is_stalled) ports_.out.ready = false;
  ip->tick(ports_);

  // What the sequencer is shown.
  ports_.out.ready = sequencer_is_ready;
  if (is_stalled) ports_.out.valid = false;
  for (int i = 0; i < Ports::INPUTS; i++) {
    if (is_stalled) inputs[i]->ready = false;
    if (inputs[i]->moves()) input_overruns_[i] = input_will_overrun[i];
  }
  const bool output_will_overrun = move_tlast(ports_.out, faults, OUT_FAULTS, output_overruns_);
  if (ports_.out.moves()) output_overruns_ = output_will_overrun;

  if (ports_.reset) {
    std::fill_n(input_overruns_, Ports::INPUTS, false);
    output_overruns_ = false;
  }
}

// A host that reads a register again with no write between is waiting, so time passes.
uint32_t Board::read(uint32_t address) {
  const uint32_t value = read_now(address);
  if (ends_wait(address, value)) return value;
  const bool is_first_read = read_since_write_.insert(address).second;
  if (is_first_read) return value;
  run_for_a_poll();
  return read_now(address);
}

// Whether a host that has read this value has nothing to wait for.
bool Board::ends_wait(uint32_t address, uint32_t value) const {
  if (within(address, DMA_ADDRESS)) return dma.is_idle_status(address - DMA_ADDRESS);
  const bool is_state = address % ADDRESS_RANGE == 0;
  if (!within(address, SEQUENCER_ADDRESS)) return is_state && value & CONTROL_IDLE;
  if (!is_state) return true;  // nobody waits for the sequencer's other registers
  return value & (ports_.reset ? SEQUENCER_QUIET : CONTROL_IDLE);
}

// Each poll takes longer than the last, up to POLL_CYCLES, but stops soon after a program or a transfer ends.
void Board::run_for_a_poll() {
  poll_cycles_ = std::min<uint32_t>(POLL_CYCLES, std::max(FIRST_POLL_CYCLES, 4 * poll_cycles_));
  polling = true;
  for (uint32_t left = poll_cycles_; left; left--) {
    if (advance()) left = std::min(left, SETTLE_CYCLES);
  }
  polling = false;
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

// Runs the clock until a block has answered on its AXI-Lite port.
uint32_t Board::access(uint32_t address, bool write, uint32_t value) {
  if (!ip) throw std::runtime_error("a register was touched with no bitstream loaded, which hangs a real board");
  const bool to_sequencer = within(address, SEQUENCER_ADDRESS);
  const bool to_ip = within(address, IP_ADDRESS) || (HAS_NETWORK && within(address, NETWORK_ADDRESS));
  if (!to_sequencer && !to_ip) throw std::runtime_error(NO_ANSWER);

  Access &access = to_sequencer ? sequencer_access_ : ports_.access;
  access = {address, value, write, true};
  accessed = true;
  for (int i = 0; i < ACCESS_CYCLES && access.pending; i++) advance();
  accessed = false;
  if (std::exchange(access.pending, false)) throw std::runtime_error(NO_ANSWER);
  return access.data;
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
  return guarded(board, [&] {
    board->program();
    return 0;
  });
}
int64_t board_read(Board *board, uint32_t address) {
  return guarded(board, [&] { return board->read(address); });
}
int64_t board_write(Board *board, uint32_t address, uint32_t value) {
  return guarded(board, [&] {
    board->write(address, value);
    return 0;
  });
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
