// The HLS C++ behind the registers that Vitis HLS would generate for it. The C++ has no clock, so a job
// runs all at once when its packets have arrived, and its output then drains a beat a cycle.
#include <cstring>

#include "hls_pipes.h"
#include "ip.h"
#include "mmul_engines.h"
#include "mmul_top.h"

namespace {

mmul::Word as_word(const uint8_t *bytes) {
  unsigned __int128 bits;
  std::memcpy(&bits, bytes, sizeof bits);
  return bits;
}

void store(mmul::Word word, uint8_t *bytes) {
  const unsigned __int128 bits = word;
  std::memcpy(bytes, &bits, sizeof bits);
}

class HlsIp : public Ip {
 public:
  ~HlsIp() noexcept override { clear(); }

  void tick(Ports &ports) override {
    drive(ports);
    if (ports.reset) return clear();

    if (state_ == RUNNING) {
      pipes_.tick(ports);
      if (!pipes_.busy()) send_next();
    }
    if (ports.status.moves()) end_job();
    if (ports.out.moves()) send_next();
    const auto inputs = ports.inputs();
    for (int i = 0; i < Ports::INPUTS; i++) {
      if (inputs[i]->moves()) receive(i, inputs[i]->beat);
    }
    if (ports.job.moves()) take_job_beat(ports.job.beat.data);
    if (ports.access.pending) serve(ports.access);
  }

 private:
  enum State {
    IDLE,
    FOLLOWING,  // it waits for a job from the sequencer
    RECEIVING,  // it gathers the job's packets
    RUNNING,    // the job waits for a neighbour's pipe
    SENDING,
    REPORTING,  // it offers the job's status to the sequencer
  };
  static constexpr int INPUTS = 1 + mmul::ARG_WORDS, OUTPUTS = 2 + mmul::RESULT_WORDS;  // registers

  struct Job {
    uint32_t head;
    mmul::Args args;
  };
  struct Registers {
    uint32_t inputs[INPUTS], outputs[OUTPUTS];
    bool finished;
  };

  void drive(Ports &ports) const {
    const auto inputs = ports.inputs();
    for (int i = 0; i < Ports::INPUTS; i++) inputs[i]->ready = awaited_[i];
    ports.job.ready = state_ == FOLLOWING;
    ports.out.valid = state_ == SENDING && !ports.reset;
    if (ports.out.valid) ports.out.beat = sending_;
    ports.status.valid = state_ == REPORTING && !ports.reset;
    if (ports.status.valid) store(status_, ports.status.beat.data);
  }

  void serve(Access &access) {
    access.pending = false;
    const uint32_t offset = access.address % (1 << mmul::ADDRESS_BITS);
    if (access.write) write(offset, access.data);
    else access.data = read(offset);
  }

  void clear() {
    pipes_.clear();
    for (mmul::Port *port : {&in_[0], &in_[1], &in_[2], &out_}) {
      while (!port->empty()) port->read();
    }
    registers_ = {};
    awaited_[0] = awaited_[1] = awaited_[2] = false;
    job_beats_ = 0;
    state_ = IDLE;
  }

  uint32_t read(uint32_t offset) {
    using namespace mmul;
    if (offset == REG_CONTROL) {
      const uint32_t finished = registers_.finished ? CONTROL_DONE | CONTROL_READY : 0;
      registers_.finished = false;
      return finished | (state_ == IDLE ? mmul::CONTROL_IDLE : CONTROL_START);
    }
    for (uint32_t i = 0; i < INPUTS; i++) {
      if (offset == REG_OPCODE + INPUT_STRIDE * i) return registers_.inputs[i];
    }
    for (uint32_t i = 0; i < OUTPUTS; i++) {
      if (offset == REG_ERROR + OUTPUT_STRIDE * i) return registers_.outputs[i];
    }
    return 0;
  }

  void write(uint32_t offset, uint32_t value) {
    using namespace mmul;
    for (uint32_t i = 0; i < INPUTS; i++) {
      if (offset == REG_OPCODE + INPUT_STRIDE * i) registers_.inputs[i] = value;
    }
    if (offset != REG_CONTROL || !(value & CONTROL_START) || state_ != IDLE) return;
    job_ = {};
    std::memcpy(&job_, registers_.inputs, sizeof registers_.inputs);
    follows_ = (job_.head & OPCODE_MASK) == OP_FOLLOW;
    if (follows_) state_ = FOLLOWING;
    else begin_job();
  }

  void take_job_beat(const uint8_t *bytes) {
    std::memcpy(reinterpret_cast<uint8_t *>(&job_) + mmul::BEAT_BYTES * job_beats_, bytes, mmul::BEAT_BYTES);
    job_beats_ = (job_beats_ + 1) % mmul::JOB_BEATS;
    if (job_beats_ == 0) begin_job();
  }

  void begin_job() {
    mmul::Plans plans;
    const mmul::Packets packets = mmul::plan_job(job_.head & mmul::OPCODE_MASK, job_.args, plans);
    const mmul::Length lengths[] = {packets.in, packets.side, packets.weight};
    for (int i = 0; i < Ports::INPUTS; i++) awaited_[i] = !packets.error && lengths[i];
    state_ = RECEIVING;
    run_if_ready();
  }

  void receive(int input, const Stream::Beat &beat) {
    in_[input].write({as_word(beat.data), beat.keep, beat.keep, beat.last});
    if (!beat.last) return;
    awaited_[input] = false;
    run_if_ready();
  }

  void run_if_ready() {
    if (awaited_[0] || awaited_[1] || awaited_[2]) return;
    state_ = RUNNING;
    if (mmul::PIPE_STREAMS) pipes_.start([this] { run(); });
    else run();
    if (!pipes_.busy()) send_next();
  }

  // A job from the sequencer gets a call of its own, as if it were the last.
  void run() {
    [[maybe_unused]] auto &[from_previous, from_next] = pipes_.from;
    [[maybe_unused]] auto &[to_previous, to_next] = pipes_.to;
    mmul::Words jobs("job_stream"), statuses("status_stream");
    Job last = job_;
    last.head |= mmul::JOB_FLAG_LAST;
    for (int beat = 0; follows_ && beat < mmul::JOB_BEATS; beat++) {
      jobs.write(as_word(reinterpret_cast<const uint8_t *>(&last) + mmul::BEAT_BYTES * beat));
    }
    const uint32_t *word = job_.args.word;
    uint32_t *outputs = registers_.outputs;
    mmul_top(in_[0], in_[1], in_[2], out_, jobs, statuses, follows_ ? mmul::OP_FOLLOW : job_.head, word[0], word[1],
             word[2], word[3], word[4], word[5], outputs[0], outputs[1], outputs[2], outputs[3] PIPE_ARGUMENTS);
    if (follows_) status_ = statuses.read();
  }

  void send_next() {
    if (out_.empty()) {
      if (follows_) state_ = REPORTING;
      else end_job();
      return;
    }
    const mmul::Beat beat = out_.read();
    store(beat.data, sending_.data);
    sending_.keep = beat.keep;
    sending_.last = beat.last;
    state_ = SENDING;
  }

  void end_job() {
    registers_.finished = !follows_ || job_.head & mmul::JOB_FLAG_LAST;
    state_ = registers_.finished ? IDLE : FOLLOWING;
  }

  mmul::Port in_[Ports::INPUTS] = {{"in_stream"}, {"side_stream"}, {"weight_stream"}}, out_{"out_stream"};
  HlsPipes pipes_;
  Registers registers_ = {};
  Job job_ = {};
  int job_beats_ = 0;
  bool follows_ = false;              // its jobs come from the sequencer
  bool awaited_[Ports::INPUTS] = {};  // the job still lacks this input's packet
  Stream::Beat sending_ = {};
  mmul::Word status_ = 0;
  State state_ = IDLE;
};

}  // namespace

std::unique_ptr<Ip> make_ip() { return std::make_unique<HlsIp>(); }
