// A model of rtl/sequencer/ for the `hls` device, which must run without Verilator. It moves the same bytes
// and finds the same errors, a beat a cycle on each stream, and counts no cycles.
#include <algorithm>
#include <cstring>

#include "ip.h"
#include "memory.h"
#include "mmul_config.h"

namespace {

using mmul::Args;
constexpr int BEAT = mmul::BEAT_BYTES;
constexpr uint32_t OFFSET_MASK = (1 << 28) - 1;
constexpr int OUT = Ports::INPUTS, TRANSFERS = OUT + 1;  // a step's transfers are the inputs', and then this

Args words_at(const uint8_t *bytes, int beats) {
  Args args = {};
  std::memcpy(args.word, bytes, beats * BEAT);
  return args;
}

// Steps through a transfer's beats.
struct Cursor {
  mmul::Transfer transfer = {};
  uint32_t run_start = 0, beat = 0, runs_left = 0;
  bool busy = false;

  Cursor() = default;
  explicit Cursor(const mmul::Transfer &given)
      : transfer(given), run_start(given.offset), runs_left(given.more_runs), busy(given.buffer && given.run_beats) {}

  uint32_t offset() const { return (run_start + beat) & OFFSET_MASK; }
  bool last() const { return beat + 1 == transfer.run_beats && !runs_left && !transfer.more_groups; }
  int bytes() const { return last() ? transfer.last_byte + 1 : BEAT; }
  uint64_t keep() const { return (1u << bytes()) - 1; }

  void advance() {
    busy = !last();
    if (++beat < transfer.run_beats) return;
    beat = 0;
    if (runs_left) {
      run_start += transfer.stride;
      runs_left--;
    } else {
      run_start += transfer.jump;
      runs_left = transfer.more_runs;
      transfer.more_groups--;
    }
  }
};

// A job on its way to a block, and then under way there.
struct Handover {
  const uint8_t *beats = nullptr;  // the next to send
  int left = 0;
  bool busy = false;  // until the block has given its status
  bool measured = false;

  Handover() = default;
  Handover(const uint8_t *first, int count) : beats(first) {
    const uint32_t head = words_at(first, 1).word[0];
    busy = head & mmul::JOB_FLAG_PRESENT;
    measured = head & mmul::JOB_FLAG_MEASURED;
    left = busy ? count : 0;
  }
};

class SequencerModel : public Sequencer {
 public:
  SequencerModel(const Memory &memory, const uint32_t &faults) : memory_(memory), faults_(faults) {}

  void drive(Ports &ports, const DmaPorts &dma) override {
    ports.status.ready = ports.net_status.ready = true;
    ports.side.valid = ports.weight.valid = ports.job.valid = ports.net_job.valid = false;
    ports.in = dma.send;  // the DMA's streams pass through, unless a program runs
    ports.out.ready = dma.receive.ready;
    if (!state_.running) return;
    ports.in.valid = ports.out.ready = false;
    if (!moves()) return;
    offer(state_.ip_job, ports.job);
    offer(state_.network_job, ports.net_job);
    // The last word of a network job is the sequencer's first result so far.
    if (state_.network_job.left == 1) std::memcpy(ports.net_job.beat.data + BEAT - 4, state_.results, 4);
    if (state_.settling) return;
    const auto inputs = ports.inputs();
    for (int i = 0; i < Ports::INPUTS; i++) {
      if (state_.cursors[i].busy) read(state_.cursors[i], *inputs[i]);
    }
    ports.out.ready = state_.cursors[OUT].busy;
  }

  void clock(const Ports &ports, DmaPorts &dma, Access &access) override {
    dma.send.ready = !state_.running && ports.in.ready;
    dma.receive.valid = !state_.running && ports.out.valid;
    dma.receive.beat = ports.out.beat;
    if (moves()) run(ports);
    const bool has_stuck_bursts = state_.running && faults_ & FAULT_STALLED_MEMORY;
    if (ports.reset && !has_stuck_bursts) state_ = {};
    if (access.pending) serve(access, ports.reset);
  }

  bool busy() const override { return state_.running && !state_.error; }

 private:
  // The network block needs a few cycles to take over the streams, which the memory's latency gives it.
  static constexpr int SETTLING_CYCLES = 16;

  bool moves() const { return busy() && !(faults_ & FAULT_STALLED_MEMORY); }

  void serve(Access &access, bool is_halted) {
    access.pending = false;
    const uint32_t offset = access.address % ADDRESS_RANGE;
    if (!access.write) access.data = register_at(offset);
    else if (offset == mmul::SEQUENCER_REGISTER_START && !state_.running && !is_halted) start(access.data);
  }

  uint32_t register_at(uint32_t offset) const {
    using namespace mmul;
    switch (offset) {
      case SEQUENCER_REGISTER_STATE:
        return state_.error << 8 | (busy() ? 0 : mmul::CONTROL_IDLE) | (state_.running ? 0 : mmul::SEQUENCER_QUIET);
      case SEQUENCER_REGISTER_STEPS_DONE: return state_.steps_done;
      case SEQUENCER_REGISTER_WAITING: return state_.waiting;
      case SEQUENCER_REGISTER_RESULT0: return state_.results[0];
      case SEQUENCER_REGISTER_RESULT1: return state_.results[1];
      default: return 0;
    }
  }

  void fail(uint32_t error) {
    if (!state_.error) state_.error = error;
  }

  void start(uint32_t base) {
    state_ = {};
    state_.running = true;
    state_.waiting = mmul::WAITING_FETCH;
    buffers_[0].base = base;
    if (!fetch(0)) return;
    for (int i = 0; i <= mmul::MAX_BUFFERS; i++) buffers_[i] = mmul::decode_buffer(words_at(record_ + BEAT * i, 1));
    buffers_[0].base = base;
    buffers_[0].writable = false;
    begin_step(1);
  }

  bool fetch(uint32_t step) {
    const uint8_t *bytes = memory_.find((uint64_t(buffers_[0].base) + step) * sizeof record_, sizeof record_);
    if (fetch_response(bytes, faults_)) fail(mmul::PROGRAM_ERROR_FETCH_FAILED);
    else std::memcpy(record_, bytes, sizeof record_);
    return !state_.error;
  }

  void begin_step(uint32_t step) {
    using namespace mmul;
    state_.step = step;
    if (step >= buffers_[0].beats / STEP_BEATS) fail(PROGRAM_ERROR_OUT_OF_BOUNDS);
    if (!fetch(step)) return;
    for (int i = 0; i < TRANSFERS; i++) {
      const uint8_t *transfer = record_ + BEAT * (NETWORK_JOB_BEATS + TRANSFER_BEATS * i);
      state_.cursors[i] = Cursor(decode_transfer(words_at(transfer, TRANSFER_BEATS)));
    }
    state_.ip_job = Handover(record_ + BEAT * (STEP_BEATS - JOB_BEATS), JOB_BEATS);
    state_.network_job = Handover(record_, NETWORK_JOB_BEATS);
    state_.settling = state_.network_job.busy ? SETTLING_CYCLES : 0;
  }

  void end_step() {
    mmul::Buffer &program = buffers_[0];
    state_.steps_done++;
    if (state_.step == program.loop_last && program.repeats) {
      program.repeats--;
      begin_step(program.loop_first);
    } else if (state_.step + 1 < program.beats / mmul::STEP_BEATS) {
      begin_step(state_.step + 1);
    } else {
      state_.running = false;
    }
  }

  void run(const Ports &ports) {
    const auto inputs = ports.inputs();
    for (int i = 0; i < Ports::INPUTS; i++) {
      if (state_.cursors[i].busy && inputs[i]->moves()) state_.cursors[i].advance();
    }
    if (ports.out.moves()) write(state_.cursors[OUT], ports.out.beat);
    if (state_.settling && !state_.network_job.left) state_.settling--;

    state_.waiting = unfinished_parts();
    follow(state_.ip_job, ports.job, ports.status, mmul::WAITING_IP);
    follow(state_.network_job, ports.net_job, ports.net_status, mmul::WAITING_NETWORK);
    if (!state_.waiting && !state_.error) end_step();
  }

  // The WAITING bits. Those of the transfers are in the transfers' order.
  uint32_t unfinished_parts() const {
    uint32_t parts = 0;
    for (int i = 0; i < TRANSFERS; i++) {
      if (state_.cursors[i].busy) parts |= 1 << i;
    }
    if (state_.ip_job.busy) parts |= mmul::WAITING_IP;
    if (state_.network_job.busy) parts |= mmul::WAITING_NETWORK;
    return parts;
  }

  static void offer(const Handover &job, NarrowStream &stream) {
    stream.valid = job.left != 0;
    if (stream.valid) std::memcpy(stream.beat.data, job.beats, BEAT);
  }

  // Takes note of a job's beat or its status. `block` is its bit of WAITING.
  void follow(Handover &job, const NarrowStream &stream, const NarrowStream &status, uint32_t block) {
    if (stream.moves()) {
      job.beats += BEAT;
      job.left--;
    }
    if (!job.busy || !status.valid) return;
    job.busy = false;
    const Args words = words_at(status.beat.data, 1);
    const uint32_t error = words.word[0], *results = &words.word[2];
    if (error && !state_.error) state_.waiting = block;
    fail(error);
    if (!job.measured) return;
    for (int i = 0; i < 2; i++) state_.results[i] = std::max(state_.results[i], results[i]);
  }

  // Sets `bytes` to the beat, or to null if there is no memory there. False if the program may not go there.
  bool locate(const Cursor &cursor, bool writing, uint8_t *&bytes) {
    const mmul::Buffer &buffer = buffers_[cursor.transfer.buffer];
    if (cursor.offset() >= buffer.beats || (writing && !buffer.writable)) fail(mmul::PROGRAM_ERROR_OUT_OF_BOUNDS);
    bytes = memory_.find(BEAT * (uint64_t(buffer.base) * mmul::BURST_BEATS + cursor.offset()), BEAT);
    return !state_.error;
  }

  void read(const Cursor &cursor, Stream &stream) {
    uint8_t *bytes;
    if (!locate(cursor, false, bytes)) return;
    if (const int response = read_response(bytes, faults_)) {
      return fail(response == DECODE_RESPONSE ? mmul::PROGRAM_ERROR_READ_DECODE : mmul::PROGRAM_ERROR_READ_SLAVE);
    }
    std::memcpy(stream.beat.data, bytes, BEAT);
    stream.beat.keep = cursor.keep();
    stream.beat.last = cursor.last();
    stream.valid = true;
  }

  void write(Cursor &cursor, const Stream::Beat &beat) {
    using namespace mmul;
    const bool is_long = state_.overrun || (beat.last && cursor.last() && beat.keep > cursor.keep());
    const bool is_short = beat.last && (!cursor.last() || beat.keep < cursor.keep());
    state_.overrun = cursor.last() && !beat.last;
    if (is_long) return fail(PROGRAM_ERROR_LONG_REPLY);
    if (is_short) return fail(PROGRAM_ERROR_SHORT_REPLY);
    uint8_t *bytes;
    if (state_.overrun || !locate(cursor, true, bytes)) return;
    if (const int response = write_response(bytes, faults_)) {
      return fail(response == DECODE_RESPONSE ? PROGRAM_ERROR_WRITE_DECODE : PROGRAM_ERROR_WRITE_SLAVE);
    }
    std::memcpy(bytes, beat.data, cursor.bytes());
    cursor.advance();
  }

  struct State {
    bool running = false;
    uint32_t error = 0, waiting = 0, step = 0, steps_done = 0, results[2] = {};
    int settling = 0;
    Cursor cursors[TRANSFERS];
    Handover ip_job, network_job;
    bool overrun = false;  // the output should have ended with the beat before
  };

  const Memory &memory_;
  const uint32_t &faults_;
  State state_;
  mmul::Buffer buffers_[mmul::MAX_BUFFERS + 1] = {};  // the first is the program itself
  uint8_t record_[mmul::STEP_BEATS * BEAT];           // the header, or the present step
};

}  // namespace

std::unique_ptr<Sequencer> make_sequencer(const Memory &memory, const uint32_t &faults) {
  return std::make_unique<SequencerModel>(memory, faults);
}
