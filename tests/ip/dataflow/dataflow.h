// Runs the processes of HLS dataflow regions together, as coroutines. pragmas.py writes the calls to this.
//
// A round stands for a clock cycle. Each process gets a random speed, and each pipelined loop a random depth:
// what an iteration writes to a stream comes out that much later. If the loop then waits for input, a pipeline
// that flushes still gives out what it holds, and one that does not keeps it.
#pragma once

#include <ucontext.h>

#include <deque>
#include <exception>
#include <functional>
#include <memory>
#include <random>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace dataflow {

// An effect of a pipeline, which takes place once its count of iterations has reached `due`.
struct Delayed {
  long due;
  std::function<void()> take_effect;
};

struct Pipeline {
  int depth = 0;  // in iterations
  int interval = 0;
  bool flushes = false;
  long iterations = 0;
  long advances = 0;  // iterations, and the bubbles of a flush
  std::deque<Delayed> stream_writes;
  std::vector<Delayed> array_writes;
};

struct Process {
  const char *name;
  std::function<void()> body;
  int sloth = 0;  // the rounds in 16 that it sits out
  bool has_ended = false;
  bool is_declaring = false;           // it has begun a region, so the streams that it makes are FIFOs
  std::unique_ptr<Pipeline> pipeline;  // while it is in a pipelined loop
  std::function<bool()> can_go_on;     // while it waits
  std::string waits_for;
  ucontext_t context;
};

class Scheduler {
 public:
  std::minstd_rand random;
  bool pipelines_flush = true;  // false makes every one stall, as if the tool had ignored its style
  int deepest_fifo = 0;         // these two plant faults, to show that the model would find them
  int added_distance = 0;
  long transfers = 0;           // through any stream
  Process *current = &top_;

  bool is_in_process() const { return current != &top_; }

  Process *spawn(const char *name, std::function<void()> body) {
    static constexpr int SLOTHS[] = {0, 0, 0, 0, 0, 4, 8, 14};
    if (stacks_.size() == processes_.size()) stacks_.emplace_back(new char[STACK_BYTES]);
    char *stack = stacks_[processes_.size()].get();
    Process *process = processes_.emplace_back(new Process{name, std::move(body)}).get();
    process->sloth = SLOTHS[pick(std::size(SLOTHS))];
    getcontext(&process->context);
    process->context.uc_stack = {stack, 0, STACK_BYTES};
    process->context.uc_link = &top_.context;
    makecontext(&process->context, enter, 0);
    return process;
  }

  void next_round() {
    if (is_in_process()) swapcontext(&current->context, &top_.context);
  }

  void wait_until(std::function<bool()> condition, std::string what) {
    current->can_go_on = std::move(condition);
    current->waits_for = std::move(what);
    next_round();
    current->can_go_on = nullptr;
  }

  // Runs all processes until `is_done`. A loop that polls an empty stream never waits, so a deadlock is
  // a long time with no transfer.
  void run_until(const std::function<bool()> &is_done) {
    for (long quiet_rounds = 0; !is_done() && !failure_;) {
      const long before = transfers;
      run_round();
      quiet_rounds = transfers == before ? quiet_rounds + 1 : 0;
      if (quiet_rounds > MAX_QUIET_ROUNDS) failure_ = std::make_exception_ptr(std::runtime_error(describe_deadlock()));
    }
    processes_.clear();
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

  int pick(int choices) { return std::uniform_int_distribution<int>(0, choices - 1)(random); }

 private:
  static constexpr size_t STACK_BYTES = 1 << 20;
  static constexpr long MAX_QUIET_ROUNDS = 100'000;

  static void enter();

  void run_round() {
    for (size_t i = 0; i < processes_.size() && !failure_; i++) {  // a process may add others
      Process *process = processes_[i].get();
      if (process->has_ended || (process->can_go_on && !process->can_go_on())) continue;
      if (process->sloth && pick(16) < process->sloth) continue;
      current = process;
      swapcontext(&top_.context, &process->context);
      current = &top_;
    }
  }

  std::string describe_deadlock() const {
    std::string text = "deadlock:";
    for (const auto &process : processes_) {
      if (process->has_ended) continue;
      text += std::string("\n  ") + process->name + (process->can_go_on ? " waits " + process->waits_for : " polls");
    }
    return text;
  }

  Process top_{"top"};
  std::vector<std::unique_ptr<Process>> processes_;
  std::vector<std::unique_ptr<char[]>> stacks_;
  std::exception_ptr failure_;
};

inline Scheduler scheduler;

inline void Scheduler::enter() {
  Process *process = scheduler.current;
  try {
    process->body();
  } catch (...) {
    scheduler.failure_ = std::current_exception();
  }
  process->has_ended = true;
}

// DATAFLOW. It is made before the region's streams.
class Region {
 public:
  Region() { scheduler.current->is_declaring = true; }

  void spawn(const char *name, std::function<void()> body) {
    scheduler.current->is_declaring = false;
    processes_.push_back(scheduler.spawn(name, std::move(body)));
  }

  void join() {
    const auto have_ended = [this] {
      for (const Process *process : processes_) {
        if (!process->has_ended) return false;
      }
      return true;
    };
    if (scheduler.is_in_process()) scheduler.wait_until(have_ended, "for its region");
    else scheduler.run_until(have_ended);
  }

 private:
  std::vector<Process *> processes_;
};

// Moves the pipeline on by a stage. A write that finds its FIFO full stalls all of it.
inline void advance(Pipeline &pipeline) {
  pipeline.advances++;
  for (auto &writes = pipeline.stream_writes; !writes.empty() && writes.front().due <= pipeline.advances;) {
    writes.front().take_effect();
    writes.pop_front();
  }
  for (int cycle = 0; cycle < pipeline.interval; cycle++) scheduler.next_round();
}

// PIPELINE, at the top of each iteration. Half of all loops get the greatest depth.
inline void begin_iteration(int interval, bool flushes, int max_cycles) {
  if (!scheduler.is_in_process()) return;
  std::unique_ptr<Pipeline> &pipeline = scheduler.current->pipeline;
  if (!pipeline) {
    const int cycles = scheduler.pick(2) ? max_cycles : 1 + scheduler.pick(max_cycles);
    pipeline.reset(new Pipeline{(cycles + interval - 1) / interval, interval, flushes && scheduler.pipelines_flush});
  }
  pipeline->iterations++;
  std::vector<Delayed> pending;
  for (Delayed &write : pipeline->array_writes) {
    if (write.due <= pipeline->iterations) write.take_effect();
    else pending.push_back(std::move(write));
  }
  pipeline->array_writes = std::move(pending);
  advance(*pipeline);
}

// After a pipelined loop, whose pipeline empties whatever its style.
inline void end_loop() {
  std::unique_ptr<Pipeline> &pipeline = scheduler.current->pipeline;
  if (!pipeline) return;
  for (Delayed &write : pipeline->array_writes) write.take_effect();
  while (!pipeline->stream_writes.empty()) advance(*pipeline);
  pipeline.reset();
}

// DEPENDENCE: an assignment that no iteration sees before the one at `distance`.
template <typename Element, typename Value>
void assign_late(Element &element, const Value &value, int distance) {
  Pipeline &pipeline = *scheduler.current->pipeline;
  const long due = pipeline.iterations + distance + scheduler.added_distance;
  pipeline.array_writes.push_back({due, [&element, copy = Element(value)] { element = copy; }});
}

}  // namespace dataflow
