// Lets an HLS engine wait for its neighbours. The C++ runs on a stack of its own, and is suspended whenever it
// reads an empty pipe, so that the board's clock can go on.
#pragma once

#include <ucontext.h>

#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "ip.h"
#include "pipes.h"

class HlsPipes {
 public:
  HlsPipes() {
    for (int p = 0; p < 2; p++) from[p].wait_for_value = [this, p] { suspend(p); };
  }

  // Runs `job` until it ends or must wait.
  void start(std::function<void()> job) {
    job_ = std::move(job);
    getcontext(&engine_);
    engine_.uc_stack = {stack_.get(), 0, STACK_BYTES};
    engine_.uc_link = &board_;
    makecontext(&engine_, [] { starting_->run(); }, 0);
    starting_ = this;
    resume();
  }

  void tick(Ports &ports) {
    const int awaited = awaited_;
    for (int p = 0; p < 2; p++) {
      PipeStream &leaving = ports.to_neighbour[p], &arriving = ports.from_neighbour[p];
      if (!offering_[p] && !to[p].empty()) {
        offered_[p] = to[p].read();
        offering_[p] = true;
      }
      leaving.word = offered_[p];
      leaving.valid = offering_[p];
      if (leaving.moves()) offering_[p] = false;
      arriving.ready = p == awaited;
      if (arriving.moves()) {
        from[p].write(arriving.word);
        resume();
      }
    }
  }

  bool busy() const { return awaited_ != NONE || offering_[0] || offering_[1] || !to[0].empty() || !to[1].empty(); }

  // A reset unwinds a job that is waiting.
  void clear() {
    resetting_ = true;
    if (awaited_ != NONE) resume();
    resetting_ = offering_[0] = offering_[1] = false;
    for (mmul::Pipe &pipe : to) {
      while (!pipe.empty()) pipe.read();
    }
  }

  mmul::Pipe from[2] = {{"from_previous"}, {"from_next"}}, to[2] = {{"to_previous"}, {"to_next"}};

 private:
  struct Reset {};
  static constexpr int NONE = -1;
  static constexpr size_t STACK_BYTES = 8 << 20;
  static inline HlsPipes *starting_;  // makecontext's function can take no pointer

  void run() {
    try {
      job_();
    } catch (const Reset &) {
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  void resume() {
    awaited_ = NONE;
    swapcontext(&board_, &engine_);
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  void suspend(int port) {
    awaited_ = port;
    swapcontext(&engine_, &board_);
    if (resetting_) throw Reset();
  }

  std::unique_ptr<char[]> stack_{new char[STACK_BYTES]};
  ucontext_t board_, engine_;
  std::function<void()> job_;
  std::exception_ptr failure_;
  int awaited_ = NONE;  // the port whose word the job waits for
  uint64_t offered_[2] = {};
  bool offering_[2] = {}, resetting_ = false;
};
